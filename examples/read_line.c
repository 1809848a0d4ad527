/* Runs a text reader on a tensor, and then on an image file.
 *   cc read_line.c $(pkg-config --cflags --libs treadle) -o read_line
 *   ./read_line ocr/reader.onnx ocr/alphabet.txt ocr/lines/000.png */
#include <stdio.h>
#include <stdlib.h>
#include <treadle/treadle_c.h>

static void check(treadle_error* error) {
  if (!error) return;
  fprintf(stderr, "error: %s\n", treadle_error_message(error));
  treadle_error_free(error);
  exit(1);
}

static void run_blank_line(const treadle_engine* engine) {
  static float pixels[32 * 100];
  const int64_t shape[] = {1, 1, 32, 100};
  const treadle_tensor input = {TREADLE_FLOAT32, TREADLE_HOST, 4, shape, pixels, sizeof pixels};
  const treadle_port* ports;
  size_t count;
  check(treadle_engine_outputs(engine, &ports, &count));

  treadle_context* context;
  const treadle_tensor* outputs;
  check(treadle_context_create(engine, &context));
  check(treadle_run(context, &input, 1, &outputs));
  for (size_t i = 0; i < count; ++i) {
    printf("%s:", ports[i].name);
    for (size_t axis = 0; axis < outputs[i].rank; ++axis) printf(" %lld", (long long)outputs[i].shape[axis]);
    printf("\n");
  }
  treadle_context_free(context);
}

static void read_image(treadle_engine* engine, const char* path) {
  static char bytes[1 << 22];
  FILE* file = fopen(path, "rb");
  const size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
  if (!file || !feof(file)) {
    fprintf(stderr, "error: cannot read the whole of %s\n", path);
    exit(1);
  }
  fclose(file);

  treadle_pipeline* pipeline;
  const treadle_finding* findings;
  size_t count;
  check(treadle_pipeline_create(&engine, 1, &pipeline));
  check(treadle_pipeline_run_encoded(pipeline, bytes, size, &findings, &count));
  for (size_t i = 0; i < count; ++i) printf("%s\n", findings[i].text);
  treadle_pipeline_free(pipeline);
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: read_line MODEL ALPHABET IMAGE\n");
    return 2;
  }
  treadle_options* options;
  treadle_engine* engine;
  check(treadle_options_create(&options));
  check(treadle_options_set(options, "alphabet", argv[2]));
  check(treadle_build(argv[1], options, &engine));
  treadle_options_free(options);

  run_blank_line(engine);
  read_image(engine, argv[3]);
  treadle_engine_free(engine);
  return 0;
}
