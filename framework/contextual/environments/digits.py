"""The handwritten digits of scikit-learn as a contextual bandit."""

from functools import cache

import numpy as np

from framework.contextual.environments.dataset import DatasetBandit, DatasetContents
from framework.contextual.environments.feature_encoding import EncodedFeatures, make_read_only


class Digits(DatasetBandit, name="digits"):
    """Classify each of scikit-learn's 1,797 images of digits. The 64 pixels are scaled to unit norm."""

    shuffle: bool = True

    def read_contents(self) -> DatasetContents:
        return load_digits_dataset()


@cache
def load_digits_dataset() -> DatasetContents:
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    features = EncodedFeatures.from_arrays(
        pixels / np.linalg.norm(pixels, axis=1, keepdims=True), is_preprocessed=True
    )
    return DatasetContents(features, list("0123456789"), make_read_only(labels, np.int32), "binary")
