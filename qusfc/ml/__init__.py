"""Quantum models as scikit-learn estimators."""

lazy from qusfc.ml.benchmark.comparison import compare
lazy from qusfc.ml.kernels.estimators import KernelClassifier, KernelRegressor
lazy from qusfc.ml.kernels.projected_kernel import ProjectedKernel
lazy from qusfc.ml.kernels.quantum_kernel import QuantumKernel
lazy from qusfc.ml.kernels.trainable_kernel import TrainableKernel
lazy from qusfc.ml.preprocessing.columns import ColumnEncoder
lazy from qusfc.ml.preprocessing.encodings import Encoding
lazy from qusfc.ml.serialization import load, save
lazy from qusfc.ml.usfc.classifier import USFCClassifier
lazy from qusfc.ml.variational.networks import QNNClassifier, QNNRegressor
lazy from qusfc.ml.variational.qnn import QNN
lazy from qusfc.ml.variational.reuploading import ReuploadingClassifier
lazy from qusfc.ml.variational.trainability import gradient_variance

__all__ = [
    "QNN",
    "ColumnEncoder",
    "Encoding",
    "KernelClassifier",
    "KernelRegressor",
    "ProjectedKernel",
    "QNNClassifier",
    "QNNRegressor",
    "QuantumKernel",
    "ReuploadingClassifier",
    "TrainableKernel",
    "USFCClassifier",
    "compare",
    "gradient_variance",
    "load",
    "save",
]
