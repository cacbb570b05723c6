"""The kernel models' scores with their defaults on unscaled data, beside scikit-learn's on scaled data."""

import numpy as np
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from timing import print_table

from qusfc.ml import KernelClassifier, KernelRegressor


def make_chequerboard() -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(0).uniform(0, 4, (600, 2))
    return X, X.astype(int).sum(axis=1) % 2


def load_classification_problems() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the data sets by name. The encodings were developed on the first four, and the tuning on none."""
    return {
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "moons": datasets.make_moons(400, noise=0.2, random_state=0),
        "digits": datasets.load_digits(return_X_y=True),
        "circles": datasets.make_circles(400, noise=0.15, factor=0.5, random_state=0),
        "Hastie": datasets.make_hastie_10_2(600, random_state=0),
        "three shells": datasets.make_gaussian_quantiles(n_samples=400, n_features=4, random_state=1),
        "chequerboard": make_chequerboard(),
        "10 of 50 informative": datasets.make_classification(600, 50, n_informative=10, n_redundant=0, random_state=0),
    }


def load_regression_problems() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return {
        "diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
        "Friedman 1": datasets.make_friedman1(500, noise=1, random_state=0),
        "Friedman 2": datasets.make_friedman2(500, noise=50, random_state=0),
    }


def print_scores(models: dict, problems: dict, folds: KFold | StratifiedKFold) -> None:
    rows = []
    for name, (X, y) in problems.items():
        scores = [cross_val_score(model, X, y, cv=folds, error_score="raise").mean() for model in models.values()]
        rows.append([name, f"{len(X):,} × {X.shape[1]}", *(f"{score:.3f}" for score in scores)])
    print_table(["Data", "Size", *models], rows)


def main() -> None:
    classifiers = {
        "SVC, C = 1": make_pipeline(StandardScaler(), SVC(C=1)),
        "SVC, C = 10": make_pipeline(StandardScaler(), SVC(C=10)),
        "Default": KernelClassifier(),
        "amplitude": KernelClassifier("amplitude"),
        "zz": KernelClassifier("zz"),
    }
    print_scores(classifiers, load_classification_problems(), StratifiedKFold(5, shuffle=True, random_state=0))
    regressors = {
        "SVR": TransformedTargetRegressor(make_pipeline(StandardScaler(), SVR()), transformer=StandardScaler()),
        "Default": KernelRegressor(),
    }
    print_scores(regressors, load_regression_problems(), KFold(5, shuffle=True, random_state=0))


if __name__ == "__main__":
    main()
