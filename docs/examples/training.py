"""Train a classifier on shuffled batches of a data set that stays compressed.

The data are the handwritten digits (Alpaydin and Kaynak, UCI) that scikit-learn ships.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier

import duckdarray as dk

dk.set_options(small_results="ndarray")  # so that a batch is an ndarray

pixels, labels = load_digits(return_X_y=True)
images = dk.compressed(pixels)  # or dk.open("images.npy"), of any size

rng = np.random.default_rng(0)
test, train = np.split(rng.permutation(len(images)), [300])
mean, spread = images[train].mean(axis=0), images[train].std()
model = SGDClassifier("log_loss", random_state=0)

for _ in range(3):
    rng.shuffle(train)
    for rows in np.array_split(train, len(train) // 64):
        model.partial_fit((images[rows] - mean) / spread, labels[rows], classes=np.arange(10))

print(f"accuracy {model.score((images[test] - mean) / spread, labels[test]):.3f}")
