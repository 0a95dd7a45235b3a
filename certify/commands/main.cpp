// The command line of `nucert`.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <CLI/CLI.hpp>

#include "certify/commands/allocator.h"
#include "certify/commands/commands.h"
#include "certify/commands/flag_values.h"
#include "certify/formats/input_error.h"
#include "certify/reports/safe_text.h"
#include "harness/deviations/waivers.h"
#include "harness/model/choice.h"
#include "harness/model/engine_presets.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using Text = const std::string&;

// A flag whose values each go to take(flag, text). If one that is not a list is repeated, the last
// wins.
CLI::Option* option(CLI::App& command, const std::string& flag, Text value_name, Text help,
                    const std::function<void(Text, Text)>& take) {
  const auto take_all = [flag, take](const std::vector<std::string>& texts) {
    for (Text text : texts) take(flag, text);
  };
  return command.add_option_function<std::vector<std::string>>(flag, take_all, help)
      ->option_text(value_name)
      ->allow_extra_args(false);
}

CLI::App& subcommand(CLI::App& app, Text name, Text summary, Text example) {
  return *app.add_subcommand(name, summary)->footer("Example:\n  " + example);
}

void add_output_flags(CLI::App& command) {
  const auto read_by_outputs_of = [](Text, Text) {};
  option(command, "--json", "FILE", "Write the report as JSON", read_by_outputs_of);
  option(command, "--junit", "FILE", "Write it as JUnit XML", read_by_outputs_of);
  option(command, "--html", "FILE", "Write it as one HTML page", read_by_outputs_of);
  option(command, "--findings", "FOLDER",
         "Write a report and a script for each finding, to send upstream", read_by_outputs_of);
  command.add_flag("--verbose")->description("Print the whole scope, and the table of properties");
}

// It reads the words themselves, so it also works on a command line that was refused.
OutputFlags outputs_of(const CLI::App& command, std::vector<std::string> subject_words) {
  const auto values = [&](const char* flag) {
    const CLI::Option* const found = command.get_option_no_throw(flag);
    return found == nullptr ? std::vector<std::string>() : found->results();
  };
  OutputFlags output{values("--json"), values("--junit"), values("--html"),
                     std::move(subject_words)};
  for (const std::string& folder : values("--findings")) output.findings = folder;
  output.verbose = !values("--verbose").empty();
  for (const std::vector<std::string>& words :
       {values("FILE"), values("REPORT"), values("--logits"), values("--plugin"),
        command.remaining()})
    output.inputs.insert(output.inputs.end(), words.begin(), words.end());
  return output;
}

// Returns --url.
CLI::Option* add_server_flags(CLI::App& command, ServerFlags& flags) {
  auto* url = option(command, "--url", "BASE_URL",
                     "The subject: an OpenAI-compatible server, as in http://127.0.0.1:8080/v1",
                     [&](Text, Text text) { flags.url = text; });
  option(command, "--model", "NAME", "Which of the server's models", [&](Text, Text text) {
    flags.model = text;
  })->needs(url);
  option(command, "--api", "completions|chat",
         "Which route to certify; by default the first of these that answers",
         [&](Text flag, Text text) { flags.api = choice<Api, InputError>(flag, text); })
      ->needs(url);
  option(command, "--api-key-env", "VARIABLE",
         "The environment variable that holds the server's key",
         [&](Text, Text text) { flags.key_variable = text; })
      ->needs(url);
  option(command, "--max-requests", "N", "The most requests to send to the server",
         [&](Text flag, Text text) {
           flags.max_requests = static_cast<std::uint64_t>(integer_flag(flag, text, 1));
         })
      ->needs(url);
  return url;
}

void add_judge_flags(CLI::App& command, JudgeFlags& flags) {
  SubjectFlags& subject = flags.subject;
  auto* cmd = option(
      command, "--cmd", "COMMAND",
      "The subject: a shell command that speaks the line protocol. Or end with -- and its words",
      [&](Text, Text text) { subject.command = text; });
  auto* plugin = option(command, "--plugin", "LIB.so",
                        "The subject: a library with the ABI of nucert/plugin.h",
                        [&](Text, Text text) { subject.plugin = text; })
                     ->excludes(cmd);
  auto* fds = option(command, "--fds", "READ,WRITE",
                     "The subject: the host program, on inherited descriptors",
                     [&](Text, Text text) { subject.descriptors = text; })
                  ->excludes(cmd)
                  ->excludes(plugin);
  // Only the Python package has a use for this one, so --help leaves it out.
  command.add_option("--python-arguments", flags.python_arguments)->group("");
  add_server_flags(command, subject.server)->excludes(cmd)->excludes(plugin)->excludes(fds);
  option(command, "--like", "ENGINE",
         "Declare the chain and departures of llama.cpp, vllm, sglang, transformers or mlx-lm",
         [&](Text, Text text) { subject.setup.overlay.like = engine_preset(text).name; });
  option(command, "--declare", "JSON", "Keys of describe, laid over what the subject says",
         [&](Text flag, Text text) {
           if (text.empty()) throw InputError(flag + " needs a JSON object");
           subject.setup.overlay.declared = text;
         });
  option(command, "--level", "LEVEL",
         "exact, faithful or distribution (default: faithful; exact for the production sampler)",
         [&](Text flag, Text text) { flags.level = choice<Level>(flag, text); });
  option(command, "--allow", "DEPARTURE", "Accept one of: " + names_text(Departures::all()),
         [&](Text flag, Text text) { flags.allowed.add(choice<Departure>(flag, text)); })
      ->delimiter(',');
  option(command, "--waive", "ID",
         "A property that is known to fail, or a known mistake; it does not reject",
         [&](Text flag, Text text) {
           flags.waivers.insert(checked_waiver(flag, text, all_properties()));
         })
      ->delimiter(',');
  option(command, "--require", "PROPERTY", "A property that may not go unchecked",
         [&](Text flag, Text text) { flags.required.add(choice<Property>(flag, text)); })
      ->delimiter(',');
  option(command, "--max-error", "X", "Cap the tolerance",
         [&](Text flag, Text text) { flags.max_error = number_flag(flag, text, 0, 1); });
  option(command, "--tolerance", "X", "Raise the tolerance to at least X",
         [&](Text flag, Text text) { flags.tolerance = number_flag(flag, text, 0, 1); });
  option(
      command, "--timeout", "SECONDS", "For one answer, beyond what its pace explains (default 30)",
      [&](Text flag, Text text) { subject.setup.timeout = number_flag(flag, text, 0.001, 1e6); });
  option(command, "--startup-timeout", "SECONDS", "For starting the subject (default 180)",
         [&](Text flag, Text text) {
           subject.setup.startup_timeout = number_flag(flag, text, 0.001, 1e6);
         });
  command.add_flag("--fail-fast", flags.fail_fast, "Stop soon after the first failure");
  command.add_flag("--progress,!--no-progress", flags.progress,
                   "Show progress and the time left (the default)");
  add_output_flags(command);
}

void add_flags(CLI::App& command, const std::vector<Flag>& flags) {
  for (const Flag& flag : flags) {
    const auto switch_on = [flag] { flag.take(flag.name, ""); };
    CLI::Option* const added =
        flag.value_name.empty() ? command.add_flag_callback(flag.name, switch_on, flag.help)
                                : option(command, flag.name, flag.value_name, flag.help, flag.take);
    if (!flag.excludes.empty()) added->excludes(flag.excludes);
  }
}

void add_certify_flags(CLI::App& command, CertifyFlags& flags) {
  option(command, "--seed", "N", "Of the generated cases (default 1)",
         [&](Text flag, Text text) { flags.seed = seed_flag(flag, text); });
  option(command, "--effort", "EFFORT", "smoke, quick, standard (default) or thorough",
         [&](Text flag, Text text) { flags.effort = choice<Effort>(flag, text); });
  option(command, "--jobs", "N",
         "Processes to run (default: the cores, up to 8), or requests at a time (default 4)",
         [&](Text flag, Text text) {
           flags.jobs = static_cast<unsigned>(integer_flag(flag, text, 1, 256));
         });
  option(command, "--shard", "I/N", "Run part I (from 1) of N, for nucert merge",
         [&](Text flag, Text text) { flags.shard = shard_flag(flag, text); });
  option(command, "--corpus", "FOLDER", "In place of nucert's own corpus",
         [&](Text, Text text) { flags.corpus = text; });
  option(command, "--logits", "FILE", "Your own rows, to be checked as well",
         [&](Text, Text text) { flags.logits.push_back(text); });
  add_flags(command, row_file_flags(flags.rows));
}

void add_step_flags(CLI::App& command, StepFlags& flags) {
  command
      .add_option(
          "FILE", flags.file,
          "A case, or rows (.npy, .npz, .pt, .safetensors, JSON or CSV); - is standard input")
      ->required();
  add_flags(command, step_flags(flags));
}

void add_fuzz_flags(CLI::App& command, FuzzFlags& flags) {
  command.add_option(
      "TARGET", flags.targets,
      "A target's name, or a program made by nucert_add_fuzzer (default: all of nucert's own)");
  option(command, "--time", "SECONDS",
         "For the whole campaign (default 60); 0 only replays the corpus",
         [&](Text flag, Text text) { flags.seconds = number_flag(flag, text, 0, 1e8); });
  option(command, "--jobs", "N", "Processes to run (default: the cores)",
         [&](Text flag, Text text) {
           flags.jobs = static_cast<unsigned>(integer_flag(flag, text, 1, 1024));
         });
  option(command, "--seed", "N", "Of the mutations (default: a new one each time)",
         [&](Text flag, Text text) {
           flags.seed = static_cast<std::uint32_t>(integer_flag(flag, text, 0, INT32_MAX));
         });
  option(command, "--timeout", "SECONDS", "For one input (default 60)",
         [&](Text flag, Text text) { flags.timeout = number_flag(flag, text, 1, 1e6); });
  option(command, "--work", "FOLDER",
         "For the working corpus, findings and summary.json (default build/fuzz)",
         [&](Text, Text text) { flags.work = text; });
  option(
      command, "--corpus", "FOLDER",
      "For stored inputs and promoted findings (default corpus, or nucert's own for its targets)",
      [&](Text, Text text) { flags.corpus = text; });
  option(command, "--promote", "FINDING", "Add a finding to the corpus, and stop",
         [&](Text, Text text) { flags.promote.push_back(text); });
  command.add_flag("--minimise", flags.minimise, "Minimise the working corpus, and stop");
  command.add_flag("--promote-corpus", flags.promote_corpus,
                   "The same, and make it the tracked one");
}

// Throws CLI::Success for --help and --version.
void parse(CLI::App& app, int argc, char** argv, bool takes_subject) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success&) {
    throw;
  } catch (const CLI::ExtrasError& error) {
    throw InputError(std::string(error.what()) +
                     (takes_subject ? "\nA subject's command goes after --." : "") +
                     "\nRun with --help for more.");
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "\nRun with --help for more.");
  }
}

void take_command(SubjectFlags& subject, const std::vector<std::string>& words) {
  if (subject.command || subject.plugin || subject.descriptors || subject.server.url)
    throw InputError("a command after -- excludes --cmd, --plugin, --fds and --url");
  if (words.empty()) throw InputError("the subject's command is missing after --");
  subject.command = posix_words(words);
}

int run(int argc, char** argv) {
  CLI::App app("Verifies top-p samplers, and is one.", "nucert");
  app.set_version_flag("--version", "nucert " NUCERT_VERSION);
  app.require_subcommand(1);
  app.footer(
      "Exit codes: 0 certified or done, 1 rejected, 2 bad usage or input, 3 "
      "inconclusive.\nExample:\n  nucert certify --cmd 'python3 my_sampler.py'");

  JudgeFlags judge{.command = {argv, argv + argc}};
  CertifyFlags certify_flags;
  StepFlags step;
  std::vector<std::string> files;

  CLI::App& certify =
      subcommand(app, "certify", "Run the corpus and every property that applies",
                 "nucert certify --cmd 'python3 my_sampler.py' --effort quick --json report.json");
  add_judge_flags(certify, judge);
  add_certify_flags(certify, certify_flags);

  CLI::App& replay = subcommand(app, "replay", "Judge a subject on stored cases",
                                "nucert replay report.json --cmd 'python3 my_sampler.py'");
  replay
      .add_option("FILE", files,
                  "Case files, JSON reports or fuzzers' findings; - is standard input")
      ->required();
  add_judge_flags(replay, judge);

  CLI::App& merge = subcommand(app, "merge", "Join the reports of shards into one verdict",
                               "nucert merge shard-1.json shard-2.json --html report.html");
  merge.add_option("REPORT", files, "The JSON report of each shard")->required();
  add_output_flags(merge);

  CLI::App& fuzz =
      subcommand(app, "fuzz", "Run a coverage-guided campaign", "nucert fuzz --time 600");
  FuzzFlags fuzz_flags{.nucert = argv[0]};
  add_fuzz_flags(fuzz, fuzz_flags);

  // Only nucert.fuzz, in Python, has a use for this one, so --help leaves it out.
  CLI::App& hosted = *app.add_subcommand("fuzz-host")->group("");
  add_judge_flags(hosted, judge);

  CLI::App& sample = subcommand(app, "sample", "Run the production sampler, and print the tokens",
                                "nucert sample logits.npy --top-p 0.9 --seed 7");
  add_step_flags(sample, step);

  CLI::App& explain = subcommand(app, "explain", "Show why a case or a row has its answer",
                                 "nucert explain logits.npy --row 3 --top-p 0.9 --draws 0.42");
  std::size_t case_index = 0;
  std::optional<std::size_t> row_index;
  add_step_flags(explain, step);
  option(explain, "--case", "N", "Which case of the file, from 0", [&](Text flag, Text text) {
    case_index = static_cast<std::size_t>(integer_flag(flag, text, 0));
  });
  option(explain, "--row", "N", "Which row or step, from 0", [&](Text flag, Text text) {
    row_index = static_cast<std::size_t>(integer_flag(flag, text, 0));
  });

  CLI::App& serve =
      subcommand(app, "serve", "Be a subject: answer the line protocol",
                 R"(echo '{"op":"nucleus","logits":[0,0,0,0],"top_p":0.5}' | nucert serve)");
  bool reference = false;
  auto* reference_flag =
      serve.add_flag("--reference", reference, "With the reference, not the production sampler");
  option(serve, "--plugin", "LIB.so", "With a plugin", [&](Text, Text text) {
    judge.subject.plugin = text;
  })->excludes(reference_flag);

  CLI::App& list =
      subcommand(app, "list", "Say what each ID and name means", "nucert list mistakes");
  std::string listed;
  list.add_option("WHAT", listed)
      ->required()
      ->check(CLI::IsMember({"properties", "mistakes", "departures", "engines"}));

  if (argc > 1 && argv[1][0] != '-') {
    std::vector<std::string_view> names;
    for (const CLI::App* command : std::as_const(app).get_subcommands({})) {
      if (command != &hosted) names.emplace_back(command->get_name());
    }
    if (argv[1] != hosted.get_name() &&
        std::find(names.begin(), names.end(), argv[1]) == names.end())
      throw InputError(no_such_choice("the command", argv[1], names));
  }
  const bool takes_subject =
      argc > 1 && (argv[1] == certify.get_name() || argv[1] == replay.get_name());
  char** const end = argv + argc;
  char** const dashes = takes_subject ? std::find(argv, end, std::string_view("--")) : end;
  const std::vector<std::string> subject_words(dashes == end ? end : dashes + 1, end);
  const auto outputs = [&] {
    return outputs_of(certify ? certify : replay ? replay : hosted ? hosted : merge, subject_words);
  };
  try {
    parse(app, static_cast<int>(dashes - argv), argv, takes_subject);
    judge.output = outputs();
    if (dashes != end) take_command(judge.subject, subject_words);
    if (certify) return certify_command(judge, certify_flags);
    if (replay) return replay_command(judge, files);
    if (merge) return merge_command(judge.output, files);
    if (fuzz) return fuzz_command(fuzz_flags);
    if (hosted) return hosted_fuzz_command(judge);
    if (list) return list_command(listed);
    if (sample) return sample_command(step);
    if (explain) return explain_command(step, case_index, row_index);
    return serve_command(reference, judge.subject.plugin);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (...) {
    remove_stale(outputs());
    throw;
  }
}

int complain(const std::exception& error, int exit_code) {
  std::cout.flush();
  std::cerr << "nucert: " << printable(error.what(), true) << "\n";
  return exit_code;
}

}  // namespace
}  // namespace nucert::harness

int main(int argc, char** argv) {
  using namespace nucert::harness;
  // If a standard stream is closed, a subject's pipe would take its number.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  keep_freed_memory();
  try {
    const int code = run(argc, argv);
    if (!std::cout.flush() || std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return complain(std::runtime_error("cannot write to standard output"),
                      code == kDone ? kInconclusive : code);
    return code;
  } catch (const InputError& error) {
    return complain(error, kBadUsage);
  } catch (const std::invalid_argument& error) {
    return complain(error, kBadUsage);
  } catch (const std::bad_alloc&) {
    return complain(std::runtime_error("out of memory"), kInconclusive);
  } catch (const std::exception& error) {
    return complain(error, kInconclusive);
  }
}
