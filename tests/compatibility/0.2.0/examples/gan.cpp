// Trains the GAN of gan.hpp on Fashion-MNIST, and writes 16 of its images to gan_images.npy. Kill it at any moment and
// start it again: it resumes from gan_checkpoint/, and ends with the same bits as a run that was left alone.
#include "examples/gan.hpp"

#include "examples/fashion.hpp"

int main(int argc, char** argv) {
  using namespace tarn;
  using gan_example::Gan;
  const IdxData data = load_fashion(argc, argv, 60'000);
  const Model gan = make_model<Gan>();
  gan.compile({});  // The class has its own optimizers and loss.
  gan.fit(data.x_train, {},
          {.epochs = 10, .batch_size = 64, .verbose = true, .checkpoint_dir = "gan_checkpoint", .resume = true});
  save_npy("gan_images.npy", gan.predict(random::normal({16, Gan::noise_size})));
}
