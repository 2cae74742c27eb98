// Pieces of a page that needs no other file.
#pragma once

#include <tarn/training.hpp>

namespace tarn::html {

/// Text that stays text, inside an element or a quoted attribute.
std::string escaped(std::string_view text);

std::string page(const std::string& title, const std::string& body);

/// The first row is the head. The first `text_columns` are set left, and the rest right.
std::string table(const std::vector<std::vector<std::string>>& rows, size_t text_columns);

/// One of a history's values over the epochs, with its validation twin if there is one.
std::string curve(const History& history, const std::string& name);

/// Values from 0 to 255, as (height, width, channels).
std::string image(const Tensor& pixels, const std::string& description);

}  // namespace tarn::html
