"""HOG against scikit-image, and each SVM against scikit-learn's SVC, on Sign Language MNIST."""

import numpy as np
import polars as pl
from skimage.feature import hog
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import data_folder, race, report, sized
from datakit.baselines import hog_features, make_model

TRAINING_ROWS, TEST_ROWS = sized(8064), sized(2016)


def read(split: str) -> tuple[np.ndarray, np.ndarray]:
    (file,) = (data_folder() / "sign-mnist").glob(f"*{split}*.csv.gz")
    table = pl.read_csv(file).cast(pl.UInt8).to_numpy(order="c")
    return table[:, 1:].reshape(-1, 28, 28), table[:, 0]


def race_features(images: np.ndarray) -> None:
    found = {}
    contenders = {
        "datakit": lambda: found.update(ours=hog_features(images)),
        "scikit-image": lambda: found.update(peer=[hog(i, 9, (4, 4), (2, 2)) for i in images]),
    }
    report(f"HOG of {len(images):,} images", race(contenders))
    print(f"\nLargest difference: {np.abs(found['ours'] - found['peer']).max():.1e}")


def race_svm(name: str, images: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> None:
    model, found = make_model(name), {}
    peer = make_pipeline(StandardScaler(with_std=name == "pixel-svm"), SVC(kernel="linear", C=0.1))
    train, test = model.features(images), model.features(unseen)
    contenders = {
        "datakit": lambda: found.update(
            ours=model.fit_features(train, labels).predict_features(test).labels
        ),
        "SVC": lambda: found.update(peer=peer.fit(train, labels).predict(test)),
    }
    timings = race(contenders, once={"SVC"})
    report(f"{name}: fit {len(train):,} rows, predict {len(test):,}", timings)
    print(f"\nPredictions that differ: {(found['ours'] != found['peer']).sum()}")


def main() -> None:
    images, labels = read("train")
    for count in (1008, 10080):
        race_features(images[: sized(count)])
    unseen = read("test")[0][:TEST_ROWS]
    for name in ("pixel-svm", "hog-svm"):
        race_svm(name, images[:TRAINING_ROWS], labels[:TRAINING_ROWS], unseen)


if __name__ == "__main__":
    main()
