#pragma once

#include <tarn/schedules.hpp>

namespace tarn {

std::vector<ScheduleFactory> builtin_schedules();

}  // namespace tarn
