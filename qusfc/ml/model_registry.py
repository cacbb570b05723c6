"""The registry of models: their stored names, parameters and fitted state, and their names on the command line.

Stored names, parameters and state are part of the file format. To add a constructor parameter, give it a default and
list it in `parameters`. To add fitted state, list it in `optional_state` and give it a default as a class attribute.
A file without either then loads with the default.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

# Parameters that only the caller of `load` may choose.
RUNTIME_PARAMETERS = ("backend", "noise", "memory")
# Stored name to attribute, for the state that scikit-learn sets on any estimator.
SKLEARN_STATE = {
    "n_features_in_": "n_features_in_",
    "feature_names_in_": "feature_names_in_",
    "output_config": "_sklearn_output_config",
}


class RowLimits(NamedTuple):
    """The default maximum of training rows: on the native backend without shots, and in any other configuration."""

    exact: int
    sampled: int


@dataclass(frozen=True)
class ModelFormat:
    """The registry's entry for one class.

    Attributes:
        module, class_name: Where the class is defined. It is imported only when a model needs it.
        parameters: The constructor parameters that are stored, in order.
        required_state: The fitted attributes that every fitted model has, in the stored order.
        optional_state: The fitted attributes that a file may lack.
        command_line_name: The name under which `qusfc fit` and `qusfc compare` offer the class, if they do.
        row_limits: The row limits of those commands. None if fitting runs no circuit.
        needs_column_encoder: Whether text and missing values must first go through a `ColumnEncoder`.
    """

    module: str
    class_name: str
    parameters: tuple[str, ...]
    required_state: tuple[str, ...] = ()
    optional_state: tuple[str, ...] = ()
    command_line_name: str | None = None
    row_limits: RowLimits | None = None
    needs_column_encoder: bool = False

    def import_class(self) -> type:
        """Import and return the class."""
        return getattr(import_module(self.module), self.class_name)

    def get_state_attributes(self) -> dict[str, str]:
        """Return the attribute for each stored state name, in the stored order."""
        return {name: name for name in (*self.required_state, *self.optional_state)} | SKLEARN_STATE


_TRAINING_PARAMETERS = (
    "bandwidth",
    "regularisation",
    "optimiser",
    "steps",
    "batch_size",
    "learning_rate",
    "callback",
    "projection",
    "loss",
    "initial_point",
    "warm_start",
    "early_stopping",
    "validation_fraction",
    "early_stopping_steps",
    "shots",
    "random_state",
)
_NETWORK_PARAMETERS = ("encoding", "ansatz", "qubits", "layers", "uploads", "qnn", *_TRAINING_PARAMETERS)
_NETWORK_STATE = (
    "encoding_",
    "circuit_",
    "weights_",
    "observables_",
    "directions_",
    "scale_",
    "offsets_",
    "loss_history_",
)
_OPTIONAL_NETWORK_STATE = (
    "is_simulated_fit_",
    "input_indices_",
    "projection_",
    "validation_loss_history_",
    "tuned_parameters_",
    "initialisation_",
    "shot_history_",
)
_KERNEL_PARAMETERS = (
    "encoding",
    "kernel",
    "qubits",
    "bandwidth",
    "C",
    "landmarks",
    "method",
    "shots",
    "random_state",
)
_OPTIONAL_KERNEL_STATE = ("is_simulated_fit_", "kernel_", "tuned_parameters_", "is_denoised_fit_")

# The command line lists its models in this order.
MODEL_FORMATS = {
    "USFCClassifier": ModelFormat(
        module="qusfc.ml.usfc.classifier",
        class_name="USFCClassifier",
        parameters=("thresholds", "gate_set", "unseen", "class_weight", "shots", "random_state"),
        required_state=("classes_", "encoder_", "gates_", "angles_"),
        optional_state=("calibration_slopes_", "gate_frequencies_", "tuned_parameters_"),
        command_line_name="usfc",
    ),
    "ReuploadingClassifier": ModelFormat(
        module="qusfc.ml.variational.reuploading",
        class_name="ReuploadingClassifier",
        parameters=("layers", "qubits", *_TRAINING_PARAMETERS, "class_weight"),
        required_state=(*_NETWORK_STATE, "classes_"),
        optional_state=_OPTIONAL_NETWORK_STATE,
        command_line_name="reuploading",
        row_limits=RowLimits(exact=5_000, sampled=100),
        needs_column_encoder=True,
    ),
    "QNNClassifier": ModelFormat(
        module="qusfc.ml.variational.networks",
        class_name="QNNClassifier",
        parameters=(*_NETWORK_PARAMETERS, "class_weight"),
        required_state=(*_NETWORK_STATE, "classes_"),
        optional_state=_OPTIONAL_NETWORK_STATE,
        command_line_name="qnn",
        row_limits=RowLimits(exact=2_000, sampled=100),
        needs_column_encoder=True,
    ),
    "KernelClassifier": ModelFormat(
        module="qusfc.ml.kernels.estimators",
        class_name="KernelClassifier",
        parameters=(*_KERNEL_PARAMETERS, "class_weight"),
        required_state=(
            "classes_",
            "encoding_",
            "support_",
            "support_values_",
            "n_support_",
            "dual_coef_",
            "intercept_",
            "slope_",
        ),
        optional_state=(*_OPTIONAL_KERNEL_STATE, "is_nystroem_fit_"),
        command_line_name="kernel",
        row_limits=RowLimits(exact=5_000, sampled=100),
        needs_column_encoder=True,
    ),
    "QNNRegressor": ModelFormat(
        module="qusfc.ml.variational.networks",
        class_name="QNNRegressor",
        parameters=_NETWORK_PARAMETERS,
        required_state=_NETWORK_STATE,
        optional_state=_OPTIONAL_NETWORK_STATE,
        needs_column_encoder=True,
    ),
    "KernelRegressor": ModelFormat(
        module="qusfc.ml.kernels.estimators",
        class_name="KernelRegressor",
        parameters=(*_KERNEL_PARAMETERS, "epsilon"),
        required_state=("encoding_", "support_", "support_values_", "dual_coef_", "intercept_"),
        optional_state=_OPTIONAL_KERNEL_STATE,
        needs_column_encoder=True,
    ),
    "QNN": ModelFormat(
        module="qusfc.ml.variational.qnn",
        class_name="QNN",
        parameters=("feature_map", "ansatz", "observable", "inputs", "shots", "seed"),
    ),
    "QuantumKernel": ModelFormat(
        module="qusfc.ml.kernels.quantum_kernel",
        class_name="QuantumKernel",
        parameters=("feature_map", "method", "shots", "seed"),
    ),
    "ProjectedKernel": ModelFormat(
        module="qusfc.ml.kernels.projected_kernel",
        class_name="ProjectedKernel",
        parameters=("feature_map", "gamma", "shots", "seed"),
    ),
    "TrainableKernel": ModelFormat(
        module="qusfc.ml.kernels.trainable_kernel",
        class_name="TrainableKernel",
        parameters=("feature_map", "inputs", "initial_point", "steps", "method", "shots", "seed"),
        optional_state=("weights_", "alignment_history_"),
    ),
    "BitEncoder": ModelFormat(
        module="qusfc.ml.usfc.bits",
        class_name="BitEncoder",
        parameters=("thresholds", "unseen"),
        required_state=("encoder_", "features_", "cuts_"),
        optional_state=("boolean_columns_",),
    ),
    "ColumnEncoder": ModelFormat(
        module="qusfc.ml.preprocessing.columns",
        class_name="ColumnEncoder",
        parameters=("unseen", "max_categories"),
        required_state=("columns_", "categories_", "kept_", "medians_", "gaps_"),
    ),
    "Encoding": ModelFormat(
        module="qusfc.ml.preprocessing.encodings",
        class_name="Encoding",
        parameters=("kind", "qubits", "bandwidth", "rescale", "repeat_columns"),
        required_state=("kind_", "circuit_", "centre_", "spread_", "components_", "gain_"),
        optional_state=("parameter_offset_", "parameter_scales_", "latitude_threshold_"),
    ),
    "Pipeline": ModelFormat(
        module="sklearn.pipeline",
        class_name="Pipeline",
        parameters=("steps", "transform_input", "verbose"),
    ),
}

# The classifiers of `qusfc fit` and `qusfc compare`, by their names there.
COMMAND_LINE_MODELS = {
    model_format.command_line_name: model_format
    for model_format in MODEL_FORMATS.values()
    if model_format.command_line_name is not None
}


def find_stored_name(value: object) -> str | None:
    """Return the name under which the class of `value` is stored, or None if it is not a registered class."""
    for name, model_format in MODEL_FORMATS.items():
        # Comparing modules first avoids importing Qiskit for a model that does not use it.
        if model_format.module == type(value).__module__ and model_format.import_class() is type(value):
            return name
    return None
