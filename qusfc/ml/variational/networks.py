"""Quantum neural networks as a classifier and a regressor."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import RegressorMixin, is_regressor
from sklearn.utils import Tags

from qusfc.backends.contract import SeedLike
from qusfc.backends.registry import BackendLike
from qusfc.errors import InputError
from qusfc.ir.observables import convert_observables
from qusfc.ml.feature_maps import MAX_QUBITS
from qusfc.ml.preprocessing.encodings import (
    Encoding,
    EncodingLike,
    count_required_qubits,
    create_encoding,
    get_kind_name,
    restrict_to_upper_half,
)
from qusfc.ml.preprocessing.labels import ClassWeight
from qusfc.ml.preprocessing.regression_targets import standardise_targets, validate_target_columns
from qusfc.ml.preprocessing.weights import validate_sample_weight
from qusfc.ml.training import DEFAULT_BATCH_SIZE, DEFAULT_LEARNING_RATE, TrainingCallback
from qusfc.ml.variational.base import VariationalEstimator
from qusfc.ml.variational.circuits import (
    check_circuit,
    compose_circuits,
    layered_ansatz,
    repeat_circuit,
)
from qusfc.ml.variational.classifier import VariationalClassifier
from qusfc.ml.variational.early_stopping import DEFAULT_EARLY_STOPPING_STEPS, DEFAULT_VALIDATION_FRACTION
from qusfc.ml.variational.losses import REGRESSION_LOSSES, LossLike
from qusfc.ml.variational.network import Network
from qusfc.ml.variational.objective import TrainingData
from qusfc.ml.variational.projection import build_projected_network
from qusfc.ml.variational.qnn import QNN
from qusfc.ml.variational.readout import create_custom_readout, select_connected_readout, select_default_readout
from qusfc.ml.variational.symmetry import is_reflection_symmetric
from qusfc.ml.variational.target_scaling import TargetScaling
from qusfc.ml.variational.tuning import DEFAULT_BANDWIDTH, Hyperparameters, SearchSpace, SizeOption, define_search_space
from qusfc.noise.resolution import NoiseLike
from qusfc.optimizers.external import Minimiser
from qusfc.validation import check_integer

DEFAULT_UPLOADS = 3
DEFAULT_TOTAL_LAYERS = 6
MAX_DEFAULT_COLUMN_QUBITS = 5
_PROJECTED_QUBITS = 3
_PROJECTED_UPLOADS = (4, 2, 8)


class _QNNEstimator(VariationalEstimator):
    """A network that alternates an encoding with an ansatz."""

    def __init__(
        self,
        encoding: EncodingLike = "dense",
        ansatz: QuantumCircuit | None = None,
        *,
        qnn: QNN | None = None,
        qubits: int | None = None,
        layers: int | None = None,
        uploads: int | None = None,
        projection: bool | None = None,
        bandwidth: float | None = None,
        regularisation: float | None = None,
        loss: LossLike | None = None,
        optimiser: str | Minimiser = "auto",
        steps: int | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        learning_rate: float = DEFAULT_LEARNING_RATE,
        initial_point: ArrayLike | str | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = DEFAULT_VALIDATION_FRACTION,
        early_stopping_steps: int = DEFAULT_EARLY_STOPPING_STEPS,
        callback: TrainingCallback | None = None,
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        random_state: SeedLike = None,
    ) -> None:
        self.encoding = encoding
        self.ansatz = ansatz
        self.qnn = qnn
        self.qubits = qubits
        self.layers = layers
        self.uploads = uploads
        self.projection = projection
        self.bandwidth = bandwidth
        self.regularisation = regularisation
        self.loss = loss
        self.optimiser = optimiser
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.initial_point = initial_point
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.early_stopping_steps = early_stopping_steps
        self.callback = callback
        self.backend = backend
        self.shots = shots
        self.noise = noise
        self.random_state = random_state

    def _define_search_space(self) -> SearchSpace:
        circuit_options = (self.qnn, self.ansatz, self.qubits, self.layers, self.uploads)
        has_fixed_circuit = get_kind_name(self.encoding) != "dense" or any(
            option is not None for option in circuit_options
        )
        has_bandwidth = self.qnn is None and not isinstance(self.encoding, Encoding)
        has_bandwidth = has_bandwidth and get_kind_name(self.encoding) != "basis"
        return define_search_space(
            projection=False if self.projection is None and has_fixed_circuit else self.projection,
            bandwidth=DEFAULT_BANDWIDTH if self.bandwidth is None and not has_bandwidth else self.bandwidth,
            regularisation=self.regularisation,
            sizes={"uploads": SizeOption(self.uploads, None, _PROJECTED_UPLOADS)},
        )

    def _build_network(self, X: np.ndarray, output_count: int, hyperparameters: Hyperparameters) -> Network:
        if self.qnn is not None:
            network = self._adopt_qnn(self.qnn, X.shape[1], output_count)
        elif hyperparameters["projection"]:
            network = self._build_projected_network(X, output_count, hyperparameters)
        else:
            network = self._build_encoded_network(X, output_count, hyperparameters["bandwidth"])
        return replace(network, scale_count=output_count) if is_regressor(self) else network

    def _adopt_qnn(self, qnn: QNN, column_count: int, output_count: int) -> Network:
        """Return the network that passes the rows unchanged to `qnn`."""
        if not isinstance(qnn, QNN):
            raise InputError(f"qnn must be a QNN, not {type(qnn).__name__}")
        self._reject_options("qnn", ("ansatz", "qubits", "layers", "uploads", "bandwidth"))
        if self.projection:
            raise InputError("projection=True builds its own circuit, so it has no effect with qnn: omit one of them")
        for name, qnn_value, value, default in (
            ("backend", qnn.backend, self.backend, "native"),
            ("shots", qnn.shots, self.shots, None),
            ("noise", qnn.noise, self.noise, None),
        ):
            if qnn_value != default and qnn_value != value:
                raise InputError(
                    f"qnn has {name}={qnn_value!r:.60}, but the estimator has {name}={value!r:.60}, and its own "
                    f"settings apply: pass {name} to the estimator instead"
                )
        if not qnn.weight_count:
            raise InputError("qnn must have weights to train, but all of its parameters are inputs")
        if column_count != qnn.input_count:
            raise InputError(f"qnn has {qnn.input_count:,} inputs, but X has {column_count:,} columns")
        qubit_count = qnn.circuit.num_qubits
        observables, _ = convert_observables(
            "Z" * qubit_count if qnn.observable is None else qnn.observable, qubit_count
        )
        readout = create_custom_readout(observables, output_count, is_regression=is_regressor(self))
        # Qiskit sorts the weights w[i] before the inputs x[i].
        return Network(None, qnn.circuit.copy(), list(qnn.circuit.parameters)[qnn.weight_count :], readout)

    def _build_projected_network(self, X: np.ndarray, output_count: int, hyperparameters: Hyperparameters) -> Network:
        self._reject_options("projection=True", ("ansatz", "layers"))
        if self.qubits is None:
            qubit_count = max(_PROJECTED_QUBITS, output_count.bit_length())
        else:
            qubit_count = check_integer("qubits", self.qubits, 1, MAX_QUBITS)
        upload_count = check_integer("uploads", hyperparameters["uploads"], 1, 100)
        readout = select_default_readout(qubit_count, output_count, is_regression=is_regressor(self))
        return build_projected_network(X, qubit_count, upload_count, hyperparameters["bandwidth"], readout)

    def _build_encoded_network(self, X: np.ndarray, output_count: int, bandwidth: float) -> Network:
        self._check_ansatz()
        qubits = self._select_qubit_count(X.shape[1], output_count)
        encoding = create_encoding(self.encoding, qubits, bandwidth, DEFAULT_BANDWIDTH).fit(X)
        upload_count = self._select_upload_count(encoding.kind_)
        ansatz = self.ansatz
        if ansatz is None:
            layer_count = math.ceil(DEFAULT_TOTAL_LAYERS / upload_count) if self.layers is None else self.layers
            ansatz = layered_ansatz(encoding.circuit_.num_qubits, layer_count)
        circuit, inputs, _ = repeat_circuit(compose_circuits(encoding.circuit_, ansatz), upload_count)
        if self.ansatz is None:  # `layered_ansatz` propagates every qubit to qubit 0
            readout = select_default_readout(circuit.num_qubits, output_count, is_regression=is_regressor(self))
        else:
            readout = select_connected_readout(circuit, inputs, output_count, is_regression=is_regressor(self))
        centre, scales = encoding.parameter_offset_, encoding.parameter_scales_
        if (
            encoding.kind_ == "circuit"
            and centre is not None
            and scales is not None
            and is_reflection_symmetric(circuit, list(inputs), readout.observables, centre, scales)
        ):
            restrict_to_upper_half(encoding)
        return Network(encoding, circuit, list(inputs), readout)

    def _reject_options(self, cause: str, names: tuple[str, ...]) -> None:
        """Raise if `encoding`, or one of the parameters `names`, is set although `cause` determines the circuit."""
        parameters = self.get_params(deep=False)
        given_names = [name for name in names if parameters[name] is not None]
        if get_kind_name(self.encoding) != "dense":
            given_names.append("encoding")
        if given_names:
            raise InputError(f"{given_names[0]} has no effect with {cause}, which determines the circuit: omit one")

    def _check_ansatz(self) -> None:
        if self.ansatz is None:
            return
        if not check_circuit("ansatz", self.ansatz).num_parameters:
            raise InputError(f"ansatz must have parameters to train, but the circuit {self.ansatz.name} has none")
        if self.layers is not None:
            raise InputError(f"layers={self.layers!r} applies only to the default ansatz: omit layers or ansatz")

    def _select_qubit_count(self, column_count: int, output_count: int) -> int | None:
        """Return the `qubits` of the encoding: None if a circuit or an `Encoding` determines them."""
        kind = get_kind_name(self.encoding)
        if self.qubits is not None or kind is None:
            return self.qubits
        if self.ansatz is not None:
            return self.ansatz.num_qubits
        column_qubit_count = min(count_required_qubits(kind, column_count), MAX_DEFAULT_COLUMN_QUBITS)
        # Each class needs its own Z string, and entanglement needs two qubits.
        return max(column_qubit_count, output_count.bit_length(), 2)

    def _select_upload_count(self, encoding_kind: str) -> int:
        if self.uploads is not None:
            return check_integer("uploads", self.uploads, 1, 100)
        return DEFAULT_UPLOADS if self.ansatz is None and encoding_kind in ("angle", "dense") else 1


class QNNClassifier(VariationalClassifier, _QNNEstimator):
    """A network that alternates an encoding with an ansatz, and measures a Pauli string for each class (one for two).

    Args:
        encoding: A name or a feature map, as in `Encoding`, or an `Encoding`, whose own settings then apply.
        ansatz: Any circuit with parameters. By default, `layered_ansatz`. The readout measures the qubits that
            depend on the most weights, such as the output qubit of a pooling ansatz.
        qubits: By default the ansatz's, or the minimum that holds the columns (at most 5 qubits) and the classes.
        layers: The depth of the default ansatz after each upload. By default there are 6 layers in total.
        uploads: The number of times that the encoding is applied, each followed by the ansatz with new weights. By
            default 3 for "dense" and "angle" with the default ansatz, and otherwise 1.
        qnn: Any `QNN` to train instead, with one observable for each class (or one for two). It takes the rows
            unscaled. The estimator's `backend`, `shots`, `noise` and `random_state` apply to it.
        projection: Whether each rotation's angle is a trained, classical linear combination of all the columns. By
            default it is if a search runs, and none of the parameters above is given.
        bandwidth: Multiplies the scaled inputs. A larger value lets the output vary faster. By default it is tuned,
            or 0.5 if no search runs.
        regularisation: The L2 penalty: this times the sum of the squared parameters is added to the summed loss. By
            default it is tuned, or 0.3 if no search runs.
        loss: "cross_entropy" (the default), or the "squared_error" or "absolute_error" of the probabilities. Or a
            callable ``loss(scores, targets)`` of arrays [rows, classes], the targets one-hot, that returns each row's
            loss, or a tuple of those and their gradients.
        class_weight: "balanced", or a dict of a weight for each class, as in scikit-learn.
        optimiser: "lbfgs", "adam", "spsa", "evolution", a method of `scipy.optimize.minimize`, or a callable
            ``optimiser(fun=, x0=, jac=)`` that returns a point or a result with ``x``. "auto" is L-BFGS on the exact
            native backend, and Adam elsewhere.
        steps: The maximum of iterations, minibatches or generations, or of a callable's evaluations. The defaults are
            in `qusfc.ml.training.STEPS`.
        batch_size, learning_rate: Adam's minibatch size, and the initial learning rate of Adam and SPSA. With another
            optimiser, a value other than the default is an error.
        initial_point: The circuit's initial weights, a whole point as `callback` receives it, "random" or
            "simulation". The last, which is the default on a device, first trains in noiseless simulation. The backend
            then takes a third of the default `steps`, at a tenth of `learning_rate`.
        warm_start: Whether `fit` continues from the fitted model, if there is one, and keeps its encoding.
        early_stopping, validation_fraction, early_stopping_steps: Whether to hold out that fraction of the rows, stop
            after that many steps without a lower loss on them, and keep the best step.
        callback: Called as ``callback(step, loss, point)`` after each step. A true result stops the training.
            The point holds the weights, the readout's parameters and the projection. If the callback also has a
            required parameter ``model``, that receives the estimator as fitted so far.
        backend, shots, noise: As in `QNN`, for both training and prediction. On a device without `shots`, Adam
            starts with 32, and doubles them up to 256 as their noise comes to matter.
        random_state: Seeds the initial weights, the splits, the minibatches and the shots.

    Attributes:
        encoding_: The fitted `Encoding`, which computes the features. None with `qnn`.
        projection_: The matrix from the features to the circuit's inputs, [inputs, features], or None.
        circuit_, weights_: The circuit, of weights ``w[i]`` and inputs ``x[i]``, and the trained weights.
        input_indices_: The indices of the inputs in ``circuit_.parameters``.
        observables_, directions_, scale_, offsets_: The readout, whose scores are
            ``scale_ * (expectations @ directions_.T) + offsets_``. Only the scale and the offsets are trained.
        loss_history_: The loss at each step, penalty included. With Adam, it is the loss of the minibatch.
        initialisation_: Where the last fit started: "random", "simulation", "given" or "warm start".
        shot_history_: The shots at each step of the last fit if it chose them, and otherwise None.
        validation_loss_history_: With `early_stopping`, the validation loss at each step of the last fit.
        tuned_parameters_: The parameters that cross-validation chose, in noiseless native simulation. It is empty if
            no search ran: with under 100 distinct rows, `steps` under 50, given weights or a large circuit.

    Example:
        >>> X = [[100, 0.1], [900, 0.2]] * 10
        >>> QNNClassifier(random_state=0).fit(X, ["low", "high"] * 10).predict(X[:2]).tolist()
        ['low', 'high']
    """

    def __init__(
        self,
        encoding: EncodingLike = "dense",
        ansatz: QuantumCircuit | None = None,
        *,
        qnn: QNN | None = None,
        qubits: int | None = None,
        layers: int | None = None,
        uploads: int | None = None,
        projection: bool | None = None,
        bandwidth: float | None = None,
        regularisation: float | None = None,
        loss: LossLike | None = None,
        class_weight: ClassWeight = None,
        optimiser: str | Minimiser = "auto",
        steps: int | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        learning_rate: float = DEFAULT_LEARNING_RATE,
        initial_point: ArrayLike | str | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = DEFAULT_VALIDATION_FRACTION,
        early_stopping_steps: int = DEFAULT_EARLY_STOPPING_STEPS,
        callback: TrainingCallback | None = None,
        backend: BackendLike = "native",
        shots: int | None = None,
        noise: NoiseLike = None,
        random_state: SeedLike = None,
    ) -> None:
        super().__init__(
            encoding=encoding,
            ansatz=ansatz,
            qnn=qnn,
            qubits=qubits,
            layers=layers,
            uploads=uploads,
            projection=projection,
            bandwidth=bandwidth,
            regularisation=regularisation,
            loss=loss,
            optimiser=optimiser,
            steps=steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
            initial_point=initial_point,
            warm_start=warm_start,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            early_stopping_steps=early_stopping_steps,
            callback=callback,
            backend=backend,
            shots=shots,
            noise=noise,
            random_state=random_state,
        )
        self.class_weight = class_weight


class QNNRegressor(RegressorMixin, _QNNEstimator):
    """A network that predicts ``scale_ * ⟨Z⟩ + offsets_``, with Z on qubit 0 for the default ansatz.

    Arguments and attributes are as in `QNNClassifier`. It trains on standardised targets, so `loss_history_` is a
    fraction of their variance. `loss` is "squared_error" (the default), "absolute_error", "huber" or a callable.
    With several outputs, each has its own observable, scale and offset.

    Example:
        >>> X = np.linspace(0, 3, 40)[:, None]
        >>> y = 5000 + 100 * np.sin(X[:, 0])
        >>> QNNRegressor(random_state=0).fit(X, y).score(X, y) > 0.95
        True
    """

    _named_losses = REGRESSION_LOSSES

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on numbers of any scale, [rows, columns], and their targets, [rows] or [rows, outputs]."""
        rows = self._validate_training_rows(X)
        targets = validate_target_columns(self, rows, y)
        data = self._select_training_rows(TrainingData(rows, targets, validate_sample_weight(sample_weight, len(rows))))
        columns = [standardise_targets(self, data.X, column) for column in data.targets.T]
        scores, means, deviations = map(np.array, zip(*columns, strict=True))
        self._fit_network(data._replace(targets=scores.T), TargetScaling(means, deviations))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted targets, [rows], or [rows, outputs] if there are several."""
        scores = self._compute_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores
