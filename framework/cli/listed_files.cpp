#include "framework/cli/listed_files.hpp"

#include <tarn/tasks.hpp>

#include "backends/support/files/files.hpp"
#include "backends/support/parallel.hpp"
#include "framework/data/audio/sounds.hpp"
#include "framework/data/folders/file_samples.hpp"
#include "framework/data/images/images.hpp"
#include "framework/models/classes.hpp"

namespace tarn::cli {
namespace {

bool is_sound_file(const std::string& path) {
  constexpr int64_t signature_bytes = 12;
  std::error_code error;
  if (is_named_as(Media::sounds, path)) return true;
  return std::filesystem::is_regular_file(path, error) &&
         starts_like_sound(in_context(path, [&] { return read_start(path, signature_bytes); }));
}

/// Where each file's result goes. All places differ, lie inside the folder, and are none of the inputs.
std::vector<std::string> result_paths(const std::vector<ListedFile>& files, const std::string& folder) {
  std::map<std::filesystem::path, std::string> taken;
  for (const ListedFile& file : files) taken.emplace(written_path(file.path), "the input " + file.path);
  std::vector<std::string> paths;
  for (const ListedFile& file : files) {
    const std::string& path = paths.emplace_back((std::filesystem::path(folder) / file.name).replace_extension(".png"));
    if (!is_within(path, folder)) fail("{} is a link that leads out of {}", path, folder);
    const auto [entry, is_new] = taken.emplace(written_path(path), "the result for " + file.path);
    if (!is_new) fail("{}, the result for {}, would overwrite {}", path, file.path, entry->second);
  }
  return paths;
}

}  // namespace

ListedFiles::ListedFiles(const Model& model, const std::vector<std::string>& arguments, const MediaFlags& flags)
    : options_(data_options_for(model)) {
  flags.apply_to(options_);
  list(arguments);
  DataFacts facts = model.data_facts();
  if (are_sounds_) {
    if (options_.sounds.sample_rate == 0)
      tell("warning: the model tells no sample rate, so each sound keeps its own; --sample-rate sets one");
    check_sound_options(options_.sounds);
  } else {
    require_image_input(model);
    check_image_options(options_.images);
    facts.images = options_.images;
  }
  model.set_data_facts(facts);
  keep_readable();
}

void ListedFiles::list(const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    if (!std::filesystem::is_directory(argument)) {
      files_.push_back({argument, std::filesystem::path(argument).filename()});
      continue;
    }
    const Media media = media_in(argument, options_);
    std::vector<std::string> paths;
    Paths others;
    collect_samples(argument, media, paths, others);
    if (paths.empty()) fail("{}: the folder has no images or sounds", argument);
    if (!others.empty())
      tell(fmt::format("skipped {} file(s) that are no {}s: {}", others.size(), noun_for(media), first_paths(others)));
    for (const std::string& path : paths)
      files_.push_back({path, std::filesystem::path(path).lexically_relative(argument)});
  }
  are_sounds_ = is_sound_file(files_.at(0).path);
}

void ListedFiles::keep_readable() {
  constexpr int64_t cost_of_decoding = 1 << 16;
  std::vector<std::string> errors(files_.size());
  std::vector<const char*> remarks(files_.size());
  parallel_for(size(), cost_of_decoding, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) {
      try {
        if (are_sounds_) {
          if (read_sound(files_[i].path, options_.sounds).was_cut)
            remarks[i] = "only as much as the model's input holds is read";
          continue;
        }
        const LoadedImage image = read_image(files_[i].path, options_.images);
        if (image.depth > options_.images.depth)
          remarks[i] = "16-bit values are reduced to 8 bits without --image-depth 16, those";
        if (image.has_more_frames) remarks[i] = "only the first page or frame is read";
      } catch (const Error& error) {
        errors[i] = error.what();
      }
    }
  });
  std::vector<std::string> faults;
  std::vector<ListedFile> readable;
  std::map<std::string, Paths> remarked;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (remarks[i] != nullptr) remarked[remarks[i]].emplace_back(files_[i].path);
    if (errors[i].empty()) {
      readable.push_back(files_[i]);
    } else {
      faults.push_back(errors[i]);
    }
  }
  if (readable.empty()) report_file_faults(faults, "");
  if (!options_.skip_unreadable) report_file_faults(faults, "--skip-unreadable goes on without such files");
  for (const std::string& fault : faults) tell("warning: skipped " + fault);
  for (const auto& [remark, paths] : remarked) tell(fmt::format("{} of {}", remark, first_paths(paths)));
  files_ = std::move(readable);
}

Examples ListedFiles::get(std::span<const int64_t> rows) const {
  const auto sample = [&](int64_t row) {
    return are_sounds_ ? load_sound(files_[row].path, options_.sounds) : load_image(files_[row].path, options_.images);
  };
  if (rows.empty()) return {{ops::slice(ops::expand_dims(sample(0), 0), {{0, 0}})}};
  Tensors samples;
  for (const int64_t row : rows) samples.push_back(sample(row));
  return {{in_context(are_sounds_ ? "the sounds differ in length" : "the images differ in size",
                      [&] { return ops::stack(samples); })}};
}

std::vector<std::string> write_images(const Model& model, const ListedFiles& inputs, const std::string& folder) {
  if (inputs.are_sounds() || !image_output_shape(model)) {
    fail(
        "--output {} is a folder, which needs images and a model whose output is a mask or an image; this one's has "
        "shape {}",
        folder, model.output_specs().at(0).shape);
  }
  const bool are_masks = image_output_kind(model) == TargetKind::masks;
  std::vector<std::string> paths = result_paths(inputs.files(), folder);
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string& input = inputs.files()[i].path;
    make_folder(std::filesystem::path(paths[i]).parent_path());
    if (are_masks) {
      save_mask(paths[i], predict_mask(model, input));
    } else {
      save_png(paths[i], predict_image(model, input));
    }
  }
  tell(fmt::format("wrote {} {}{} to {}", paths.size(), are_masks ? "mask" : "image", paths.size() == 1 ? "" : "s",
                   folder));
  return paths;
}

}  // namespace tarn::cli
