// A keyword spotter. It has espeak-ng speak six words in many voices into the folder words/, and then names the word
// in each sound file that it is given.
#include <tarn/keras.hpp>
#include <tarn/tasks.hpp>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <sstream>

using namespace tarn;

namespace {

constexpr int64_t sample_rate = 8000;
const std::vector<std::string> words{"down", "go", "left", "right", "stop", "up"};

bool speak_words() {
  for (const std::string& word : words) {
    std::filesystem::create_directories("words/" + word);
    for (const char* accent : {"en-gb", "en-us", "en-gb-scotland", "en-029"}) {
      for (const char* voice : {"m1", "m3", "m7", "f1", "f2", "f4"}) {
        for (const char* speed : {"120", "160", "200"}) {
          std::ostringstream command;
          command << "espeak-ng -v " << accent << '+' << voice << " -s " << speed << " -w words/" << word << '/'
                  << accent << voice << speed << ".wav " << word;
          if (std::system(command.str().c_str()) != 0) return false;
        }
      }
    }
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (!std::filesystem::exists("words") && !speak_words()) {
    std::filesystem::remove_all("words");
    std::cerr << "keywords needs the program espeak-ng\n";
    return 1;
  }
  // The spectrogram has the axes (bands, time), and the convolutions run along time.
  const Sequential model{
      Input({sample_rate}),
      MelSpectrogram({.fft_length = 256, .sequence_stride = 128, .sampling_rate = sample_rate, .num_mel_bins = 32}),
      Permute({.dims = {2, 1}}), BatchNormalization({.momentum = 0.9})};
  for (const int filters : {32, 48}) {
    model.add(Conv1D({.filters = filters, .kernel_size = 5, .activation = "relu"}));
    model.add(MaxPooling1D());
  }
  model.add(GlobalMaxPooling1D());
  model.add(Dense({.units = std::ssize(words), .activation = "softmax"}));
  const DataSplits splits = open_dataset("words", data_options_for(model));
  if (!splits.training) return 1;
  model.compile({.optimizer = Adam({.learning_rate = 0.003}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"}});
  const History history =
      model.fit(*splits.training, {.epochs = 12, .verbose = true, .validation_split = 0.2, .stratify = true});
  model.save("keywords.keras");
  std::cout << "accuracy " << history["val_accuracy"].back() << '\n';
  for (int i = 1; i < argc; ++i) std::cout << argv[i] << ": " << classify_sound(model, argv[i]).front().name << '\n';
}
