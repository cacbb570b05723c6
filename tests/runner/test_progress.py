import sys
from unittest.mock import Mock

from ipykernel.iostream import OutStream

from qusfc.runner.progress import create_progress_bar


def test_progress_bar_uses_standard_error_outside_jupyter(capsys):
    create_progress_bar(enabled=True, desc="label").close()
    captured = capsys.readouterr()
    assert captured.out == ""
    assert "label" in captured.err


def test_progress_bar_writes_nothing_to_a_jupyter_kernels_standard_error(capsys, monkeypatch):
    kernel_stream = Mock(spec=OutStream)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", kernel_stream)
        create_progress_bar(enabled=True, desc="label").close()
    kernel_stream.write.assert_not_called()
    assert "label" in capsys.readouterr().out
