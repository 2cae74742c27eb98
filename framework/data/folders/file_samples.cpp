#include "framework/data/folders/file_samples.hpp"

#include <tarn/ops.hpp>

#include "backends/support/fail.hpp"
#include "backends/support/parallel.hpp"
#include "framework/data/audio/sounds.hpp"
#include "framework/data/images/images.hpp"

namespace tarn {

struct FileSampleReader::Decoded {
  Tensors arrays{};  ///< The input, and perhaps the target.
  LoadedImage image{};
  LoadedSound sound{};
  std::string fault{};
};

void report_file_faults(const std::vector<std::string>& faults, std::string_view advice) {
  if (faults.empty()) return;
  std::string lines;
  for (const std::string& fault : faults) lines += (faults.size() > 1 ? "\n  " : "") + fault;
  if (!advice.empty()) lines += fmt::format("\n{}", advice);
  if (faults.size() == 1) fail("{}", lines);
  fail("{} files cannot be used:{}", faults.size(), lines);
}

FileSampleReader::FileSampleReader(Media media, DataOptions options) : media_(media), options_(std::move(options)) {
  if (media == Media::images) {
    check_image_options(options_.images);
  } else {
    check_sound_options(options_.sounds);
  }
}

FileSampleReader::Decoded FileSampleReader::decode(const std::string& path, int64_t place,
                                                   const TargetReader& read_target) const {
  Decoded sample;
  try {
    if (media_ == Media::images) {
      sample.image = read_image(path, options_.images);
      sample.arrays = {sample.image.values};
    } else {
      sample.sound = read_sound(path, options_.sounds);
      sample.arrays = {sample.sound.values};
    }
    if (read_target) sample.arrays.push_back(read_target(place, sample.image.height, sample.image.width));
  } catch (const Error& error) {
    sample.fault = error.what();
  }
  return sample;
}

void FileSampleReader::learn_from(const Decoded& sample, const std::string& path) {
  ++sample_count_;
  if (media_ == Media::images) {
    depths_.insert(sample.image.depth);
    if (sample.image.has_more_frames) with_more_frames_.emplace_back(path);
    if (options_.images.height > 0) return;
    options_.images.height = sample.image.height;
    options_.images.width = sample.image.width;
    return;
  }
  if (sample.sound.was_cut) ++cut_sounds_;
  SoundOptions& sounds = options_.sounds;
  if (sounds.sample_rate == 0) {
    sounds.sample_rate = sample.sound.sample_rate;
    notes_.push_back(
        fmt::format("all sounds get the rate of {}, {} Hz; --sample-rate sets another", path, sounds.sample_rate));
  }
  if (sounds.length == 0) {
    sounds.length = sample.sound.values.size();
    notes_.push_back(
        fmt::format("all sounds get the length of {}, {} samples; --input-shape sets another", path, sounds.length));
  }
}

FileRows FileSampleReader::read(const std::vector<std::string>& paths, const TargetReader& read_target) {
  constexpr int64_t fewest_in_block = 16;
  constexpr int64_t most_in_block = 512;
  constexpr int64_t block_bytes = 2 << 20;
  constexpr int64_t cost_of_decoding = 1 << 16;
  const int64_t count = std::ssize(paths);
  FileRows files;
  std::vector<RowWriter> writers;
  std::string bytes;
  // Files go one at a time until one has been read, since it may set sizes that are free.
  for (int64_t start = 0, block = 1; start < count;) {
    std::vector<Decoded> samples(std::min(block, count - start));
    parallel_for(std::ssize(samples), cost_of_decoding, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) samples[i] = decode(paths[start + i], start + i, read_target);
    });
    for (const Decoded& sample : samples) {
      const int64_t place = start++;
      if (!sample.fault.empty()) {
        add_fault(sample.fault);
        continue;
      }
      learn_from(sample, paths[place]);
      files.paths.push_back(paths[place]);
      files.places.push_back(place);
      for (size_t i = 0; i < sample.arrays.size(); ++i) {
        const Tensor& array = sample.arrays[i];
        if (i == writers.size())
          writers.emplace_back(array.spec(), std::min(options_.memory_bytes, options_.file_memory_bytes), count);
        bytes.resize(array.size() * size_of(array.dtype()));
        array.read(array.dtype(), bytes.data());
        writers[i].append(bytes.data(), 1);
      }
      block = std::clamp(block_bytes / sample.arrays[0].size(), fewest_in_block, most_in_block);
    }
  }
  for (RowWriter& writer : writers) (files.x.empty() ? files.x : files.y).push_back(writer.finish());
  return files;
}

void FileSampleReader::finish(std::vector<std::string>& notes) const {
  if (sample_count_ == 0) report_file_faults(faults_, "");
  if (!options_.skip_unreadable)
    report_file_faults(faults_, "--skip-unreadable (in C++, skip_unreadable) goes on without such files");
  for (const std::string& fault : faults_) notes.push_back("warning: skipped " + fault);
  notes.insert(notes.end(), notes_.begin(), notes_.end());
  if (depths_.contains(16) && options_.images.depth == 8) {
    notes.emplace_back("16-bit values were reduced to 8 bits; --image-depth 16 (in C++, depth) keeps them");
  } else if (depths_.size() > 1) {
    notes.emplace_back("warning: some images have values up to 65535, and others only up to 255");
  }
  if (!with_more_frames_.empty())
    notes.push_back("warning: only the first page or frame is read of " + first_paths(with_more_frames_));
  if (cut_sounds_ > 0) {
    notes.push_back(fmt::format("{} of {} sounds were cut to their first {} samples", cut_sounds_, sample_count_,
                                options_.sounds.length));
  }
}

DataFacts FileSampleReader::facts() const {
  if (media_ == Media::images) return {.images = options_.images};
  return {.sounds = options_.sounds};
}

Dataset dataset_of_files(FileRows files, const Tensor& labels, DataFacts facts) {
  if (labels.defined()) files.y = {ops::take(labels, Tensor({std::ssize(files.places)}, files.places, Device::host()))};
  const auto paths = std::make_shared<std::vector<std::string>>(std::move(files.paths));
  return dataset_of({.x = files.x, .y = files.y, .facts = std::move(facts), .source_of = [paths](int64_t row) {
                       return (*paths)[row];
                     }});
}

void place_split(Split split, const Dataset& data, const std::string& name, DataSplits& splits) {
  if (std::optional<Dataset>* place = place_of(split, splits)) {
    // In the order of the files, a split from the end might hold only the last class.
    *place = data.shuffled(0);
  } else {
    splits.notes.push_back(fmt::format("skipped {}: there are validation and test splits besides", name));
  }
}

}  // namespace tarn
