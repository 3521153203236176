"""Four workers learn scikit-learn's digits (Alpaydin and Kaynak, UCI) from encoded gradients.

Every message goes to all of them, so one array stands for their equal copies of the weights.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import duckdarray as dk

pixels, labels = load_digits(return_X_y=True)
features = np.column_stack([pixels / 16, np.ones(len(pixels))]).astype(np.float32)
x_train, x_test, y_train, y_test = train_test_split(features, labels, random_state=0)
shards = [(x_train[k::4], y_train[k::4]) for k in range(4)]


def step(weights, x, y, rate=0.25):
    """One worker's update for multinomial logistic regression."""
    scores = x @ weights
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    chances[np.arange(len(y)), y] -= 1
    return -rate * x.T @ chances / len(y)


def accuracy(weights):
    return 100 * np.mean((x_test @ weights).argmax(axis=1) == y_test)


dense = np.zeros((65, 10), np.float32)
encoded = np.zeros_like(dense)
workers = [dk.gradients.Accumulator(dense.shape, dtype=np.float32) for _ in shards]

for _ in range(400):
    dense += sum(step(dense, x, y) for x, y in shards)
    messages = [
        worker.encode(step(encoded, x, y)) for worker, (x, y) in zip(workers, shards, strict=True)
    ]
    for message in messages:
        dk.gradients.decode(message, encoded)

saved = sum(worker.bytes_saved for worker in workers)
total = sum(worker.dense_bytes for worker in workers)
print(f"accuracy: {accuracy(dense):.1f}% dense, {accuracy(encoded):.1f}% encoded")
print(f"saved {saved:,} of {total:,} bytes ({saved / total:.0%})")
