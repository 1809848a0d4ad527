#include "api/load.h"
#include "cli/commands.h"

namespace treadle::core::cli {

int ocr(const ModelArguments& arguments, const OcrArguments& ocr) {
  vision::AlphabetFile alphabet = vision::AlphabetFile::read(ocr.alphabet);
  const auto engine = arguments.make_engine(load_model(arguments.path, arguments.import_options()));
  vision::TextReader reader(*engine, std::move(alphabet), ocr.reader);
  int status = 0;
  for (const std::string& path : ocr.pictures) {
    try {
      fmt::print("{}\t{}\n", path, reader.read_file(path));
    } catch (const Error& error) {
      print_error(error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace treadle::core::cli
