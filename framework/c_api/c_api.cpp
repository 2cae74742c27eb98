#include <tarn/c_api.h>

#include <tarn/deploy.hpp>

#include <algorithm>
#include <array>

#include "backends/support/arithmetic.hpp"
#include "backends/support/team.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/model_labels.hpp"

using namespace tarn;

struct tarn_model {
  Model model;
  int threads = 1;
  std::optional<Predictor> predictor{};  ///< For the latest number of samples, and the present weights.
  std::optional<OwnTeam> training_team{};
  std::vector<std::span<const float>> inputs{};
  std::vector<std::span<float>> outputs{};
};

namespace {

/// Of a fixed size, so that keeping a message cannot fail.
thread_local std::array<char, 4096> last_error{};

void keep_error(std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
}

template <class Work>
int status_of(const Work& work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::bad_alloc&) {
    keep_error("out of memory");
  } catch (const std::exception& error) {
    keep_error(error.what());
  } catch (...) {
    keep_error("an unknown exception was thrown");
  }
  return -1;
}

template <class Pointee>
Pointee* not_null(Pointee* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is a null pointer", name);
  return pointer;
}

template <class Load>
tarn_model* handle_for(const Load& load) noexcept {
  tarn_model* handle = nullptr;
  status_of([&] {
    const Model model = load();
    for (const TensorSpec& input : known_inputs(model)) {
      if (!input.shape.from(1).is_known())
        fail("the input shape {} has free sizes; fix them with `tarn export --input-shape`", input.shape);
    }
    handle = new tarn_model{model};  // NOLINT(bugprone-unhandled-exception-at-new): status_of catches it.
  });
  return handle;
}

void give_shape(const Specs& specs, size_t number, int64_t* sizes, size_t capacity, size_t* rank) {
  if (number >= specs.size()) fail("the number is {}, but there are only {}", number, specs.size());
  const Shape sample = specs[number].shape.from(1);
  *not_null(rank, "rank") = sample.rank();
  if (*rank > capacity) fail("the shape {} has {} axes, but there is room for {}", sample, *rank, capacity);
  if (*rank > 0) std::ranges::copy(sample, not_null(sizes, "sizes"));
}

int64_t checked_samples(size_t samples) {
  if (samples < 1 || samples > INT32_MAX) fail("samples must be from 1 to {}, got {}", INT32_MAX, samples);
  return static_cast<int64_t>(samples);
}

/// With `may_hold_classes`, a buffer may lack the last axis.
Tensors tensors_from(const char* kind, const tarn_input* buffers, size_t count, const Specs& specs, int64_t samples,
                     bool may_hold_classes) {
  if (count != specs.size()) fail("the model needs {} {}s, but was given {}", specs.size(), kind, count);
  Tensors tensors;
  for (size_t i = 0; i < count; ++i) {
    const tarn_input& buffer = not_null(buffers, kind)[i];
    const Shape whole = specs[i].shape.with(0, samples);
    const bool holds_classes = may_hold_classes && whole.rank() > 1 && std::cmp_not_equal(buffer.size, whole.size());
    const Shape shape = holds_classes ? whole.slice(0, whole.rank() - 1) : whole;
    if (std::cmp_not_equal(buffer.size, shape.size())) {
      fail("{} {} has {} floats, but the shape {} needs {}", kind, i, buffer.size, whole, whole.size());
    }
    const float* data = not_null(buffer.data, kind);
    tensors.emplace_back(shape, std::vector<float>(data, data + buffer.size));
  }
  return tensors;
}

Config name_or_config(const std::string& text) { return text.starts_with('{') ? Config::parse(text) : Config(text); }

}  // namespace

const char* tarn_version() { return TARN_VERSION; }
const char* tarn_last_error() { return last_error.data(); }

tarn_model* tarn_model_load(const char* path) {
  return handle_for([&] { return load_model(not_null(path, "path")); });
}

tarn_model* tarn_model_load_from_memory(const void* data, size_t size) {
  return handle_for([&] { return load_model_from_memory(data, size); });
}

int tarn_model_save(const tarn_model* model, const char* path) {
  return status_of([&] { not_null(model, "model")->model.save(not_null(path, "path")); });
}

void tarn_model_free(tarn_model* model) { delete model; }

int tarn_model_input_count(const tarn_model* model, size_t* count) {
  return status_of([&] { *not_null(count, "count") = not_null(model, "model")->model.input_specs().size(); });
}

int tarn_model_output_count(const tarn_model* model, size_t* count) {
  return status_of([&] { *not_null(count, "count") = not_null(model, "model")->model.output_specs().size(); });
}

int tarn_model_input_shape(const tarn_model* model, size_t input, int64_t* sizes, size_t capacity, size_t* rank) {
  return status_of([&] { give_shape(not_null(model, "model")->model.input_specs(), input, sizes, capacity, rank); });
}

int tarn_model_output_shape(const tarn_model* model, size_t output, int64_t* sizes, size_t capacity, size_t* rank) {
  return status_of([&] { give_shape(not_null(model, "model")->model.output_specs(), output, sizes, capacity, rank); });
}

int tarn_model_set_threads(tarn_model* model, int threads) {
  return status_of([&] {
    check_thread_count(threads);
    not_null(model, "model")->threads = threads;
    model->predictor.reset();
    model->training_team.reset();
  });
}

int tarn_model_predict(tarn_model* model, size_t samples, const tarn_input* inputs, size_t input_count,
                       const tarn_output* outputs, size_t output_count) {
  return status_of([&] {
    std::optional<Predictor>& predictor = not_null(model, "model")->predictor;
    const int64_t batch_size = checked_samples(samples);
    if (!predictor || predictor->input_shapes()[0][0] != batch_size) {
      // If this fails, the earlier predictor stays, with its states.
      predictor = Predictor(model->model, {.batch_size = batch_size, .threads = model->threads});
    }
    if (input_count != predictor->input_shapes().size() || output_count != predictor->output_shapes().size()) {
      fail("the model has {} inputs and {} outputs, but was given {} and {}", predictor->input_shapes().size(),
           predictor->output_shapes().size(), input_count, output_count);
    }
    model->inputs.clear();
    model->outputs.clear();
    for (const tarn_input& input : std::span(not_null(inputs, "inputs"), input_count))
      model->inputs.emplace_back(not_null(input.data, "an input's data"), input.size);
    for (const tarn_output& output : std::span(not_null(outputs, "outputs"), output_count))
      model->outputs.emplace_back(not_null(output.data, "an output's data"), output.size);
    predictor->predict(model->inputs, model->outputs);
  });
}

int tarn_model_reset_states(tarn_model* model) {
  return status_of([&] {
    if (not_null(model, "model")->predictor) model->predictor->reset_states();
  });
}

int tarn_model_compile(tarn_model* model, const char* optimizer, const char* loss) {
  return status_of([&] {
    not_null(model, "model")
        ->model.compile({.optimizer = Optimizer(name_or_config(not_null(optimizer, "optimizer"))),
                         .loss = Loss(name_or_config(not_null(loss, "loss")))});
  });
}

int tarn_model_train_on_batch(tarn_model* model, size_t samples, const tarn_input* inputs, size_t input_count,
                              const tarn_input* targets, size_t target_count, float* loss) {
  return status_of([&] {
    const Model& trained = not_null(model, "model")->model;
    if (!trained.compile_options()) fail("the model's file has no training settings; call tarn_model_compile first");
    const Tensors x =
        tensors_from("input", inputs, input_count, trained.input_specs(), checked_samples(samples), false);
    const Tensors y =
        tensors_from("target", targets, target_count, trained.output_specs(), checked_samples(samples), true);
    model->predictor.reset();
    const OwnTeam::Scope scope(model->training_team ? *model->training_team
                                                    : model->training_team.emplace(model->threads));
    const Logs logs = train_on_classes(trained, x, y);
    if (loss != nullptr) *loss = static_cast<float>(logs["loss"]);
  });
}
