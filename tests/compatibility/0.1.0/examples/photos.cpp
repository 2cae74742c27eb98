// From a folder of class folders to photos.keras, photos.onnx and a report, with augmentation and a checkpoint.
#include <tarn/tarn.hpp>

#include <iostream>

int main(int argc, char** argv) {
  using namespace tarn;
  if (argc < 2) {
    std::cerr << "usage: photos FOLDER [PICTURE...]\n";
    return 2;
  }
  const DataSplits splits = open_dataset(argv[1], {.images = {.height = 48, .width = 48, .fit = "crop"}});
  for (const std::string& note : splits.notes) std::cerr << note << '\n';
  const Dataset& data = splits.training.value();

  const Sequential model{Input({48, 48, 3}), Rescaling({.scale = 1.0 / 255}), RandomFlip({.mode = "horizontal"}),
                         RandomRotation({.factor = 0.03}), RandomZoom({.height_factor = 0.1})};
  for (const int filters : {16, 32, 64}) {
    model.add(Conv2D({.filters = filters, .kernel_size = 3, .padding = "same", .activation = "relu"}));
    model.add(MaxPooling2D());
  }
  model.add(Flatten());
  model.add(Dense({.units = std::ssize(data.facts().class_names), .activation = "softmax"}));
  model.compile({.optimizer = "adam", .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  model.fit(data, {.epochs = 10,
                   .verbose = true,
                   .callbacks = {EarlyStopping({.patience = 2, .restore_best_weights = true}), HtmlReport({"photos"})},
                   .validation_split = 0.2,
                   .checkpoint_dir = "photos",
                   .resume = true});
  model.save("photos.keras");
  model.export_onnx("photos.onnx");
  for (int i = 2; i < argc; ++i) std::cout << argv[i] << ": " << classify_image(model, argv[i]).front().name << '\n';
}
