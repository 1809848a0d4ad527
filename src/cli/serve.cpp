#include "cli/serve.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "cli/json.h"
#include "cli/terminal.h"

namespace treadle::cli {
namespace {

namespace fs = std::filesystem;

// Triton's default is every interface, and it has no authentication.
constexpr const char* kLoopback = "127.0.0.1";

fs::path own_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// Beside this package, in the active environment, in this installation's or checkout's, or else on the path.
std::string find_server() {
  const fs::path packaged = "pytriton/tritonserver/bin/tritonserver", above = own_folder().parent_path();
  std::vector<fs::path> candidates{above / packaged};
  for (const fs::path& prefix : {fs::path(variable("VIRTUAL_ENV")), above, above / ".venv"}) {
    std::error_code ignored;
    if (prefix.empty()) continue;
    for (const fs::path& python : fs::directory_iterator(prefix / "lib", ignored))
      if (python.filename().string().starts_with("python3")) candidates.push_back(python / "site-packages" / packaged);
  }
  for (const fs::path folder : split(variable("PATH"), ":"))
    if (folder.is_absolute()) candidates.push_back(folder / "tritonserver");
  for (const fs::path& candidate : candidates)
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  fail("cannot find tritonserver; install it with `pip install 'treadle[triton]'`, or name it with --server");
}

fs::path find_backends() {
  for (const fs::path& folder : {own_folder() / "triton", own_folder().parent_path() / "lib/triton"})
    if (fs::exists(folder / "treadle/libtriton_treadle.so")) return folder;
  fail("this build of Treadle has no back end for Triton");
}

// A folder that goes, with its contents, unless it is kept.
class Repository {
 public:
  explicit Repository(const std::string& kept_path) : path_(kept_path) {
    if (kept_path.empty()) path_ = fs::temp_directory_path() / "treadle-serve-XXXXXX";
    // Triton would serve whatever else is in it.
    const bool is_made = kept_path.empty() ? mkdtemp(path_.data()) != nullptr : mkdir(path_.c_str(), 0777) == 0;
    require(is_made, "cannot make the new folder {}: {}", path_, std::strerror(errno));
  }
  Repository(const Repository&) = delete;
  Repository& operator=(const Repository&) = delete;
  ~Repository() {
    std::error_code ignored;
    if (!is_kept_) fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  void keep() { is_kept_ = true; }

 private:
  std::string path_;
  bool is_kept_ = false;
};

std::string config_text(const Options& options, const ServeArguments& serve) {
  std::string text = "backend: \"treadle\"\n";
  const auto add = [&](std::string_view key, const std::string& value) {
    text += fmt::format("parameters {{ key: \"{}\" value {{ string_value: {} }} }}\n", key, json_text(value));
  };
  if (options.device != Device::automatic) add("device", to_string(options.device));
  if (options.threads > 0) add("threads", std::to_string(options.threads));
  if (options.max_loop_trips > 0) add("max_loop_trips", std::to_string(options.max_loop_trips));
  if (serve.stream) add("stream", "true");
  Words plugins;
  for (const std::string& plugin : serve.plugins) plugins.push_back(fs::absolute(plugin));
  if (!plugins.empty()) add("plugins", joined(plugins, ","));
  if (serve.instances > 1) text += fmt::format("instance_group {{ count: {} }}\n", serve.instances);
  return text;
}

// Its name is the file's, without the extension.
std::string add_model(const Repository& repository, ModelArguments model, const ServeArguments& serve) {
  std::string name = fs::weakly_canonical(fs::absolute(model.path).parent_path()).filename();
  if (const fs::path file = fs::path(model.path).filename(); !file.empty() && file != ".") name = file.stem();
  const fs::path folder = fs::path(repository.path()) / name;
  if (fs::exists(folder)) throw UsageError(fmt::format("two models would have the name '{}'; rename one", name));
  const std::string config = config_text(model.options, serve);
  // The server compiles it for its device, and this process should hold none.
  model.options.device = Device::reference;
  const Engine engine = model.build();
  make_folder(folder / "1");
  engine.save(folder / "1/model.treadle");
  write_file(folder / "config.pbtxt", config);
  return name;
}

std::atomic<pid_t> server_process;

int run_until_stopped(Words command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  std::fflush(nullptr);
  const pid_t child = fork();
  require(child >= 0, "cannot start {}: {}", command[0], std::strerror(errno));
  if (child == 0) {
    // In a group of its own, it gets a Ctrl-C once: a second would end it in the middle of its requests.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    execv(words[0], words.data());
    std::perror(words[0]);
    _exit(1);
  }
  server_process = child;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, [](int) { kill(server_process, SIGTERM); });
  int status = 0;
  waitpid(child, &status, 0);
  return status == 0 ? 0 : 1;
}

}  // namespace

int serve(const ModelArguments& arguments, const ServeArguments& serve) {
  Words command{serve.server.empty() ? find_server() : serve.server, "--backend-directory=" + find_backends().string()};
  Repository repository(serve.repository);
  Words names;
  {
    const Progress shown;
    ModelArguments model = arguments;
    names.push_back(add_model(repository, model, serve));
    for (const std::string& path : serve.more_models) {
      model.path = path;
      names.push_back(add_model(repository, model, serve));
    }
  }
  if (!serve.repository.empty()) repository.keep();
  command.push_back("--model-repository=" + repository.path());
  for (const auto& [service, port] :
       {std::pair("http", serve.http_port), {"grpc", serve.grpc_port}, {"metrics", serve.metrics_port}}) {
    command.push_back(fmt::format("--{}-address={}", service, kLoopback));
    command.push_back(fmt::format("--{}-port={}", service, port));
  }
  for (const std::string& name : names)
    fmt::print("starting http://{}:{}/v2/models/{}\n", kLoopback, serve.http_port, name);
  return run_until_stopped(std::move(command));
}

}  // namespace treadle::cli
