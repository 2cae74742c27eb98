"""Writes tests/framework/files with Pillow, NumPy and h5py. Each picture's .npy file holds what Pillow sees in it."""

from pathlib import Path

import h5py
import numpy as np
from PIL import Image, ImageOps

folder = Path(__file__).parent / "files"
(folder / "pictures").mkdir(parents=True, exist_ok=True)
y, x = np.mgrid[:10, :14]
colours = np.stack([18 * x, 25 * y, 240 - 9 * (x + y)], -1).astype("uint8")
picture = Image.fromarray(colours)


def save(name, image, seen=None, **options):
    path = folder / "pictures" / name
    image.save(path, **options)
    np.save(
        f"{path}.npy", np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) if seen is None else seen
    )


save("grey.png", picture.convert("L"))
save("one_bit.png", picture.convert("1"))
save("palette.png", picture.quantize(16), transparency=3)
save("alpha.png", Image.fromarray(np.dstack([colours, colours[..., 0]])))
save("grey_alpha.png", picture.convert("LA"))
save("sixteen_bits.png", Image.fromarray(colours[..., 1].astype("uint16") * 257), colours[..., [1, 1, 1]])
save("grey.jpg", picture.convert("L"))
save("progressive.jpg", picture, progressive=True)
save("cmyk.jpg", picture.convert("CMYK"))
for orientation in range(2, 9):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(f"orientation_{orientation}.{'png' if orientation % 2 else 'jpg'}", picture, exif=exif)

rough = Image.fromarray(np.random.default_rng(0).integers(0, 256, (10, 14, 3), "uint8"))
rough.save(folder / "rough.png")
np.save(folder / "rough_stretch.npy", rough.resize((5, 13), Image.BILINEAR))
np.save(folder / "rough_crop.npy", ImageOps.fit(rough, (4, 4), Image.BILINEAR))
np.save(folder / "rough_pad.npy", ImageOps.pad(rough, (7, 7), Image.BILINEAR))

values = np.arange(24).reshape(4, 2, 3)
arrays = {"x_train": np.asfortranarray(values.astype(">f4")), "y_train": np.array([3, 2, 1, 0], "int8")}
np.savez_compressed(folder / "packed.npz", **arrays, x_test=values[:1].astype("float16"), y_test=[1], names=[0])
np.savez(folder / "unequal.npz", x=values, y=[0, 1])
np.savez(folder / "pickled.npz", x=np.array([{}], object), y=[0])

# Weights for a Dense layer of 4 by 2 that must be refused.
for name in ["linked", "external", "huge"]:
    with h5py.File(folder / f"{name}.weights.h5", "w") as file:
        weights = file.create_group("layers/dense/vars")
        weights["1"] = np.zeros(2, "float32")
        if name == "linked":
            weights["0"] = h5py.ExternalLink("other.h5", "/kernel")
        elif name == "external":
            weights.create_dataset("0", (4, 2), "float32", external=[("other.bin", 0, 32)])
        else:
            weights.create_dataset("0", (10**6, 10**6), "float32", chunks=(8, 8))
