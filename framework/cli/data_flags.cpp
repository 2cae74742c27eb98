#include "framework/cli/data_flags.hpp"

namespace tarn::cli {
namespace {

char parse_character(const char* flag, const std::string& text) {
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  if (text.size() != 1) {
    throw UsageError(fmt::format("{} {}: expected one ASCII character, tab or space", flag, text));
  }
  return text[0];
}

}  // namespace

std::vector<CLI::Option*> TableFlags::add_flags(CLI::App& app) {
  return {add_repeated_flag(app, "--columns", columns, "In a table: the inputs, with commas between")->delimiter(','),
          app.add_option("--header", header, "Whether a table's first row names its columns")
              ->check(CLI::IsMember({"yes", "no"})),
          app.add_option("--delimiter", delimiter, "Between a table's cells: a character, tab or space"),
          app.add_option("--decimal", decimal, "A table's decimal mark")->check(CLI::IsMember({".", ","})),
          app.add_option("--encoding", encoding, "A table's encoding, such as shift_jis"),
          app.add_option("--fill-missing", fill_missing, "For a table's missing inputs: mean, median or a number")};
}

void TableFlags::apply_to(DataOptions& options) const {
  if (!options.column_facts.empty() && columns != options.columns &&
      std::ranges::is_permutation(columns, options.columns)) {
    fail("--columns lists the model's inputs in another order than it learned them in: {}",
         comma_separated(options.columns));
  }
  if (!columns.empty()) options.columns = columns;
  if (!header.empty()) options.header = header == "yes";
  if (!delimiter.empty()) options.delimiter = parse_character("--delimiter", delimiter);
  if (!decimal.empty()) options.decimal = decimal[0];
  options.encoding = encoding;
  options.fill_missing = fill_missing;
}

std::vector<CLI::Option*> MediaFlags::add_flags(CLI::App& app) {
  return {
      app.add_option("--image-fit", image_fit, "How images get the model's size")
          ->check(CLI::IsMember({"stretch", "crop", "pad"})),
      app.add_option("--interpolation", interpolation, "The filter for that")
          ->check(CLI::IsMember({"nearest", "bilinear", "bicubic", "antialias"})),
      app.add_option("--image-depth", image_depth, "With 16, keep 16-bit values")->check(CLI::IsMember({8, 16})),
      app.add_option("--sample-rate", sample_rate, "The rate in hertz that sounds are resampled to")
          ->check(at_least_one()),
      app.add_flag("--skip-unreadable", skip_unreadable, "List bad images, masks and sounds, and go on without them")};
}

void MediaFlags::apply_to(DataOptions& options) const {
  if (!image_fit.empty()) options.images.fit = image_fit;
  if (!interpolation.empty()) options.images.interpolation = interpolation;
  if (image_depth) options.images.depth = *image_depth;
  if (options.target_scale != 1) options.target_scale = 1.0 / (options.images.depth == 8 ? UINT8_MAX : UINT16_MAX);
  if (sample_rate && options.sounds.sample_rate > 0 && options.sounds.sample_rate != *sample_rate) {
    tell(fmt::format("warning: the model is made for {} Hz, and --sample-rate gives it {}", options.sounds.sample_rate,
                     *sample_rate));
  }
  if (sample_rate) options.sounds.sample_rate = *sample_rate;
  options.skip_unreadable = skip_unreadable;
}

std::vector<CLI::Option*> LabelFlags::add_flags(CLI::App& app) {
  add_repeated_flag(app, "--class-names", class_names, "The classes in order, with commas between")->delimiter(',');
  app.add_option("--ignore-label", ignored, "A label, such as 255 in masks, that counts in neither loss nor metrics");
  CLI::Option* single = app.add_option("--label-column", column, "In a table: a name, a number from 1, first or last");
  return {
      single,
      add_repeated_flag(app, "--label-columns", columns, "Several targets, with commas between")
          ->delimiter(',')
          ->excludes(single),
      app.add_option("--label-separator", separator, "Between the several classes in one cell: a character or space")};
}

void LabelFlags::apply_to(DataOptions& options) const {
  if (!column.empty() || !columns.empty()) {
    options.label_column = column;
    options.label_columns = columns;
  }
  if (!separator.empty()) options.label_separator = parse_character("--label-separator", separator);
  if (!class_names.empty()) options.class_names = class_names;
  if (ignored) options.ignore_label = ignored;
}

void DataFlags::add_flags(CLI::App& app) {
  constexpr int most_megabytes = 1 << 30;  // Their bytes must fit an int64.
  CLI::Option* x_flag = add_repeated_flag(app, "--x", x, "A .npy file for each input");
  CLI::Option* y_flag = add_repeated_flag(app, "--y", y, "A .npy file of targets for each output");
  x_flag->needs(y_flag);
  y_flag->needs(x_flag);
  const std::vector<CLI::Option*> of_path{
      app.add_option("--data", path, "A folder of images, sounds, IDX or CIFAR files; a .npz; or a CSV file"),
      app.add_flag("--drop-missing", drop_missing, "Leave out a table's rows that lack a value"),
      add_repeated_flag(app, "--one-hot", one_hot, "A table's columns of categories, with commas between")
          ->delimiter(','),
      app.add_flag("--standardize", standardize, "Give a table's numeric inputs mean 0 and deviation 1")};
  for (const auto& group : {of_path, labels.add_flags(app), table.add_flags(app), media.add_flags(app)}) {
    for (CLI::Option* flag : group) flag->excludes(x_flag);
  }
  app.add_option("--data-memory", memory_megabytes,
                 "Megabytes above which an array stays on disk: 256, or 16 for decoded files")
      ->check(CLI::Range(0, most_megabytes));
}

void DataFlags::apply_to(DataOptions& options) const {
  labels.apply_to(options);
  table.apply_to(options);
  media.apply_to(options);
  options.drop_missing = drop_missing;
  options.one_hot = one_hot;
  options.standardize = standardize;
  if (memory_megabytes) {
    options.memory_bytes = *memory_megabytes * megabyte;
    options.file_memory_bytes = options.memory_bytes;
  }
}

void DataFlags::add_inputs(CommandFiles& files) const {
  files.inputs.add("--data", {path});
  files.inputs.add("--x", x);
  files.inputs.add("--y", y);
}

std::string DataFlags::source() const {
  return x.empty() ? path : fmt::format("x = {}, y = {}", comma_separated(x), comma_separated(y));
}

}  // namespace tarn::cli
