/* tarn's C interface, in the shared library tarn_c. Later releases only add to it.
 *
 * A function that gives an int gives 0 for success, and -1 for failure. One that gives a model gives NULL for failure.
 * tarn_last_error then says why. A model serves one thread at a time.
 *
 * All data are floats in row-major order, with the samples along the first axis. */
#ifndef TARN_C_API_H
#define TARN_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tarn_model tarn_model;

/* `size` counts floats. */
typedef struct tarn_input {
  const float* data;
  size_t size;
} tarn_input;

typedef struct tarn_output {
  float* data;
  size_t size;
} tarn_output;

const char* tarn_version(void);
/* Of this thread's latest failure, until its next one. Never NULL. */
const char* tarn_last_error(void);

/* From any model file whose sizes are known but for the batch, or from the bytes of one. */
tarn_model* tarn_model_load(const char* path);
tarn_model* tarn_model_load_from_memory(const void* data, size_t size);
/* As .safetensors or .keras, by the name's ending. */
int tarn_model_save(const tarn_model* model, const char* path);
/* NULL is no error. */
void tarn_model_free(tarn_model* model);

int tarn_model_input_count(const tarn_model* model, size_t* count);
int tarn_model_output_count(const tarn_model* model, size_t* count);
/* The sizes of one sample's axes. `rank` gets their number, also if that is above `capacity` and the call fails. */
int tarn_model_input_shape(const tarn_model* model, size_t input, int64_t* sizes, size_t capacity, size_t* rank);
int tarn_model_output_shape(const tarn_model* model, size_t output, int64_t* sizes, size_t capacity, size_t* rank);

/* For this model's predictions and training. It is 1 at first. */
int tarn_model_set_threads(tarn_model* model, int threads);

/* With a buffer for each input and output. Calls after the first allocate nothing, until `samples`, the threads or the
 * weights change. */
int tarn_model_predict(tarn_model* model, size_t samples, const tarn_input* inputs, size_t input_count,
                       const tarn_output* outputs, size_t output_count);

/* Stateful layers carry their states from one prediction to the next. This takes them back to the model's own, as do
 * setting the threads and training. */
int tarn_model_reset_states(tarn_model* model);

/* For a model whose file has no training settings, or to replace them. Each is a Keras name, or its config as JSON. */
int tarn_model_compile(tarn_model* model, const char* optimizer, const char* loss);
/* One step. The targets of an output have its size, or one class number for each of its rows. Classes count from 0,
 * whatever labels the model first learnt them by. `loss` may be NULL, and otherwise gets the loss before the update. */
int tarn_model_train_on_batch(tarn_model* model, size_t samples, const tarn_input* inputs, size_t input_count,
                              const tarn_input* targets, size_t target_count, float* loss);

#ifdef __cplusplus
}
#endif

#endif
