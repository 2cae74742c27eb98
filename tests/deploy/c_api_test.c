/* Drives the C interface as a C program does. The model is y = 2 * x0 - x1 + 0.5 once it has learnt. */
#include <tarn/c_api.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __LINE__)
#define CHECK_FAILS(call, words) CHECK((call) == -1 && strstr(tarn_last_error(), words) != NULL)

enum { samples = 4, training_steps = 300 };

static const char config[] =
    "{\"class_name\": \"Sequential\", \"config\": {\"layers\": ["
    "{\"class_name\": \"InputLayer\", \"config\": {\"batch_shape\": [null, 2]}},"
    "{\"class_name\": \"Dense\", \"config\": {\"units\": 1}}]}}";
static const float x[samples * 2] = {0, 0, 1, 0, 0, 1, 1, 1};
static const float y[samples] = {0.5f, 2.5f, -0.5f, 1.5f};
static const tarn_input inputs = {x, samples * 2};
static const tarn_input targets = {y, samples};

static void check(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s does not hold; the last error is: %s\n", line, text, tarn_last_error());
  exit(1);
}

static void check_shapes(const tarn_model* model) {
  size_t count = 0;
  size_t rank = 0;
  int64_t sizes[4];
  CHECK(tarn_model_input_count(model, &count) == 0 && count == 1);
  CHECK(tarn_model_output_count(model, &count) == 0 && count == 1);
  CHECK(tarn_model_input_shape(model, 0, sizes, 4, &rank) == 0 && rank == 1 && sizes[0] == 2);
  CHECK(tarn_model_output_shape(model, 0, sizes, 4, &rank) == 0 && rank == 1 && sizes[0] == 1);
  CHECK_FAILS(tarn_model_input_shape(model, 1, sizes, 4, &rank), "only 1");
  CHECK_FAILS(tarn_model_input_shape(model, 0, sizes, 0, &rank), "room for 0");
}

static float total_error(tarn_model* model) {
  float predicted[samples];
  const tarn_output outputs = {predicted, samples};
  float total = 0;
  CHECK(tarn_model_predict(model, samples, &inputs, 1, &outputs, 1) == 0);
  for (int i = 0; i < samples; ++i) total += fabsf(predicted[i] - y[i]);
  return total;
}

static void train(tarn_model* model) {
  float loss = -1;
  CHECK_FAILS(tarn_model_train_on_batch(model, samples, &inputs, 1, &targets, 1, &loss), "tarn_model_compile");
  CHECK_FAILS(tarn_model_compile(model, "adem", "mse"), "adem");
  CHECK(tarn_model_compile(model, "{\"class_name\": \"SGD\", \"config\": {\"learning_rate\": 0.3}}", "mse") == 0);
  CHECK(tarn_model_set_threads(model, 2) == 0);
  for (int i = 0; i < training_steps; ++i) {
    CHECK(tarn_model_train_on_batch(model, samples, &inputs, 1, &targets, 1, &loss) == 0);
  }
  CHECK(loss >= 0 && loss < 1e-6f);
}

static void check_bad_calls(tarn_model* model) {
  float predicted[samples];
  const tarn_output outputs = {predicted, samples};
  const tarn_output too_small = {predicted, samples - 1};
  const tarn_output nowhere = {NULL, samples};
  CHECK_FAILS(tarn_model_predict(model, samples, &inputs, 1, &too_small, 1), "output 0 has 3 floats");
  CHECK_FAILS(tarn_model_predict(model, samples, &inputs, 1, &nowhere, 1), "null pointer");
  CHECK_FAILS(tarn_model_predict(model, samples, NULL, 1, &outputs, 1), "null pointer");
  CHECK_FAILS(tarn_model_predict(NULL, samples, &inputs, 1, &outputs, 1), "null pointer");
  CHECK_FAILS(tarn_model_predict(model, 0, &inputs, 1, &outputs, 1), "samples");
  CHECK_FAILS(tarn_model_train_on_batch(model, 3, &inputs, 1, &targets, 1, NULL), "input 0 has 8 floats");
  CHECK_FAILS(tarn_model_set_threads(model, 0), "thread");
  CHECK_FAILS(tarn_model_save(model, NULL), "null pointer");
  CHECK(tarn_model_load("missing.safetensors") == NULL && strstr(tarn_last_error(), "missing.safetensors") != NULL);
  CHECK(tarn_model_load_from_memory(config, 20) == NULL);
  CHECK(tarn_model_load(NULL) == NULL);
  tarn_model_free(NULL);
}

int main(void) {
  const char* path = "c_api_test.safetensors";
  tarn_model* model = tarn_model_load_from_memory(config, strlen(config));
  tarn_model* loaded = NULL;
  CHECK(model != NULL);
  check_shapes(model);
  CHECK(total_error(model) > 0.1f);
  train(model);
  CHECK(total_error(model) < 1e-3f);
  check_bad_calls(model);

  CHECK(tarn_model_save(model, path) == 0);
  tarn_model_free(model);
  loaded = tarn_model_load(path);
  CHECK(loaded != NULL && total_error(loaded) < 1e-3f);
  tarn_model_free(loaded);
  return remove(path);
}
