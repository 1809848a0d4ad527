/* Treadle's C API. Later releases add functions, and change none of these. docs/guides/c.md is its guide.
 *
 * A function that can fail returns NULL, or an error that the caller frees; its result is then NULL or 0.
 * Every *_free takes NULL. A handle keeps what it was made from alive, so handles may be freed in any order.
 * Any number of threads may use an engine at once. Every other handle is for one thread at a time. */
#ifndef TREADLE_C_H
#define TREADLE_C_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct treadle_error treadle_error;
typedef struct treadle_options treadle_options;
typedef struct treadle_engine treadle_engine;
typedef struct treadle_context treadle_context;
typedef struct treadle_stream treadle_stream;
typedef struct treadle_pipeline treadle_pipeline;

const char* treadle_version(void);

/* Errors */

enum {
  TREADLE_OK = 0,
  TREADLE_BAD_ARGUMENT = 1, /* a null pointer, a handle of another kind, or a tensor that contradicts itself */
  TREADLE_FAILED = 2,       /* because of the model, an input, an option or the machine */
  TREADLE_OUT_OF_MEMORY = 3
};
int32_t treadle_error_code(const treadle_error* error);
/* Meant for the user. It lives as long as the error. */
const char* treadle_error_message(const treadle_error* error);
void treadle_error_free(treadle_error* error);

/* Tensors */

enum {
  TREADLE_FLOAT32 = 0,
  TREADLE_FLOAT16 = 1,
  TREADLE_BFLOAT16 = 2,
  TREADLE_FLOAT64 = 3,
  TREADLE_INT8 = 4,
  TREADLE_INT16 = 5,
  TREADLE_INT32 = 6,
  TREADLE_INT64 = 7,
  TREADLE_UINT8 = 8,
  TREADLE_UINT16 = 9,
  TREADLE_UINT32 = 10,
  TREADLE_UINT64 = 11,
  TREADLE_BOOL = 12 /* one byte, 0 or 1 */
};
enum { TREADLE_HOST = 0, TREADLE_GPU = 1 };

/* A view of dense row-major data. It owns nothing. */
typedef struct {
  int32_t dtype;
  int32_t place;
  size_t rank;
  const int64_t* shape;
  void* data;
  size_t bytes; /* of the buffer, which must be at least what the shape needs */
} treadle_tensor;

/* Building */

treadle_error* treadle_options_create(treadle_options** options);
/* Such as "device" and "cpu", "precision" and "fp16", or "alphabet" and a path. The guide lists the keys. */
treadle_error* treadle_options_set(treadle_options* options, const char* key, const char* value);
void treadle_options_free(treadle_options* options);

/* From a model in any format, or from an engine file. In all four, `options` may be NULL. */
treadle_error* treadle_build(const char* path, const treadle_options* options, treadle_engine** engine);
/* `format` is the extension that the file would have, such as "onnx". The bytes are copied. */
treadle_error* treadle_build_from_memory(const void* bytes, size_t size, const char* format,
                                         const treadle_options* options, treadle_engine** engine);
/* From an engine file, and nothing else. */
treadle_error* treadle_load(const char* path, const treadle_options* options, treadle_engine** engine);
treadle_error* treadle_load_from_memory(const void* bytes, size_t size, const treadle_options* options,
                                        treadle_engine** engine);
treadle_error* treadle_engine_save(const treadle_engine* engine, const char* path);
void treadle_engine_free(treadle_engine* engine);

typedef struct {
  const char* name;
  int32_t dtype;
  int32_t rank;         /* -1 if it is known only at run time */
  const int64_t* shape; /* -1 for a dynamic dimension */
} treadle_port;

/* The ports live as long as the engine's handle. Tensors are passed in this order. */
treadle_error* treadle_engine_inputs(const treadle_engine* engine, const treadle_port** ports, size_t* count);
treadle_error* treadle_engine_outputs(const treadle_engine* engine, const treadle_port** ports, size_t* count);
/* Where it computes: TREADLE_HOST or TREADLE_GPU. */
treadle_error* treadle_engine_place(const treadle_engine* engine, int32_t* place);

/* Running */

treadle_error* treadle_context_create(const treadle_engine* engine, treadle_context** context);
/* `*outputs` points to one tensor for each output, in the context's own memory, until its next call. They are on the
 * GPU if any input is. That call may take one of them, whole, as an input. */
treadle_error* treadle_run(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                           const treadle_tensor** outputs);
/* Into the caller's buffers, at either place. Unless all have the results' types and shapes, none is written. */
treadle_error* treadle_run_into(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                                const treadle_tensor* outputs, size_t output_count);
/* The same in the order of a cudaStream_t, without waiting for the GPU. treadle_wait reports what fails there,
 * after which the outputs may be partly written. */
treadle_error* treadle_enqueue(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                               const treadle_tensor* outputs, size_t output_count, void* cuda_stream);
treadle_error* treadle_wait(treadle_context* context);
/* Many calls of any sizes at once, each with the answer that treadle_run gives. `inputs` holds the first call's
 * `input_count` tensors, then the second's, and so does `*outputs`. */
treadle_error* treadle_run_many(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                                size_t call_count, const treadle_tensor** outputs);
void treadle_context_free(treadle_context* context);

/* Streams, which run sequences a chunk at a time */

/* It fails with the reason if the model cannot be streamed exactly. With ties, the model runs as it is, and each of
 * `tied_outputs` is the matching one of `tied_inputs` on the next call. */
treadle_error* treadle_stream_create(const treadle_engine* engine, const char* const* tied_inputs,
                                     const char* const* tied_outputs, size_t tie_count, treadle_stream** stream);
/* As treadle_run. Row i of the batch continues the sequence ids[i], and a new id starts from zero. With NULL for ids,
 * every call continues the same rows. An initial state that is all zero bytes, shape and data too, is left out. */
treadle_error* treadle_stream_run(treadle_stream* stream, const treadle_tensor* inputs, size_t input_count,
                                  const int64_t* ids, size_t id_count, const treadle_tensor** outputs);
/* Ends those sequences, and gives the steps that a model which looks ahead has held back; NULL if it holds none back.
 * Only the inputs that do not change with time need be given. */
treadle_error* treadle_stream_flush(treadle_stream* stream, const treadle_tensor* inputs, size_t input_count,
                                    const int64_t* ids, size_t id_count, const treadle_tensor** outputs);
/* The steps in each row of an output of the last call with ids. Zeros fill up the shorter rows. */
treadle_error* treadle_stream_steps(const treadle_stream* stream, size_t output, const int64_t** steps, size_t* count);
/* Forgets those sequences or, with NULL for ids, all. */
treadle_error* treadle_stream_reset(treadle_stream* stream, const int64_t* ids, size_t id_count);
void treadle_stream_free(treadle_stream* stream);

/* Image pipelines */

/* A line of text, a class or an object. Coordinates are the image's pixels. */
typedef struct treadle_finding {
  const char* text; /* what was read, or the class's label */
  int32_t class_id;
  float score;
  const float* corners;                /* x and y of four, clockwise; NULL if it is about the whole image */
  const struct treadle_finding* parts; /* what later stages found in the box */
  size_t part_count;
  const float* keypoints; /* x, y and score of each */
  size_t keypoint_count;
  const treadle_tensor* mask;   /* uint8 [height, width], stretched over the box; or NULL */
  const treadle_tensor* values; /* of the parser "tensors": the output that `text` names; or NULL */
} treadle_finding;

/* The first stage looks at the image, and each later one at the boxes of the last before it that finds boxes. */
treadle_error* treadle_pipeline_create(treadle_engine* const* stages, size_t stage_count, treadle_pipeline** pipeline);
/* On uint8 [height, width, 3] in RGB, or [height, width, 1], on the host. The findings live until the next call. */
treadle_error* treadle_pipeline_run(treadle_pipeline* pipeline, const treadle_tensor* image,
                                    const treadle_finding** findings, size_t* count);
/* The same on the bytes of an image file. */
treadle_error* treadle_pipeline_run_encoded(treadle_pipeline* pipeline, const void* bytes, size_t size,
                                            const treadle_finding** findings, size_t* count);
void treadle_pipeline_free(treadle_pipeline* pipeline);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
