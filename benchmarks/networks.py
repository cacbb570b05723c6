"""The networks' cross-validated scores, with their defaults and unscaled input, beside classical models."""

import numpy as np
from kernels import make_chequerboard
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from timing import print_table

from qusfc.ml import QNNClassifier, QNNRegressor, ReuploadingClassifier

# The untuned defaults were chosen on the first four, with other folds and another sample of the moons.
CLASSIFICATION_PROBLEMS = {
    "Iris": datasets.load_iris(return_X_y=True),
    "Wine": datasets.load_wine(return_X_y=True),
    "Breast cancer": datasets.load_breast_cancer(return_X_y=True),
    "Moons": datasets.make_moons(400, noise=0.2, random_state=1),
    "Rings": datasets.make_circles(400, noise=0.15, factor=0.5, random_state=1),
    "Three shells": datasets.make_gaussian_quantiles(n_samples=400, n_features=4, random_state=1),
    "Clusters in noise": datasets.make_classification(400, 20, n_informative=5, random_state=1),
    "Chequerboard": make_chequerboard(),
    "10 of 50 informative": datasets.make_classification(600, 50, n_informative=10, n_redundant=0, random_state=0),
    "Digits": datasets.load_digits(return_X_y=True),
}
REGRESSION_PROBLEMS = {
    "Diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
    "Friedman 1": datasets.make_friedman1(400, noise=1, random_state=1),
    "Friedman 2": datasets.make_friedman2(400, noise=50, random_state=1),
}


def prepend_scaler(model):
    return make_pipeline(StandardScaler(), model)


def print_scores(problems, networks, baselines, folds):
    rows = []
    for name, (X, y) in problems.items():
        cells = [f"{name}, {len(X):,} × {X.shape[1]}"]
        for label, model in (networks | baselines).items():
            results = cross_validate(model, X, y, cv=folds, error_score="raise")
            seconds = f" ({np.median(results['fit_time']):.2f} s)" if label in networks else ""
            cells.append(f"{results['test_score'].mean():.3f}{seconds}")
        rows.append(cells)
    print_table(["Data, rows × columns", *networks, *baselines], rows)


def score_circle_problem(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (4200, 2))
    y = (X**2).sum(axis=1) < 2 / np.pi
    return ReuploadingClassifier(10, random_state=seed).fit(X[:200], y[:200]).score(X[200:], y[200:])


def main():
    networks = {"QNN": QNNClassifier(random_state=0), "Re-uploading": ReuploadingClassifier(random_state=0)}
    baselines = {"SVC": prepend_scaler(SVC()), "Logistic regression": prepend_scaler(LogisticRegression())}
    print_scores(CLASSIFICATION_PROBLEMS, networks, baselines, StratifiedKFold(5, shuffle=True, random_state=0))
    baselines = {
        "SVR": TransformedTargetRegressor(prepend_scaler(SVR()), transformer=StandardScaler()),
        "Ridge": prepend_scaler(Ridge()),
    }
    print_scores(
        REGRESSION_PROBLEMS, {"QNN": QNNRegressor(random_state=0)}, baselines, KFold(5, shuffle=True, random_state=0)
    )
    scores = [score_circle_problem(seed) for seed in range(5)]
    print(f"The circle, with 10 layers: {np.mean(scores):.3f} (from {min(scores):.3f} to {max(scores):.3f})")


if __name__ == "__main__":
    main()
