import pytest


def test_export_writes_the_committed_circuits_and_their_drawings(command, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("export").status == 0
    for committed in (root / "circuits").iterdir():
        written = (tmp_path / "circuits" / committed.name).read_bytes()
        if committed.suffix == ".png":
            assert written.startswith(b"\x89PNG")
        else:
            assert written == committed.read_bytes()


@pytest.mark.parametrize("out", ["file/below", "directory"])
def test_export_reports_an_unwritable_output_path(command, tmp_path, out):
    (tmp_path / "file").touch()
    (tmp_path / "directory" / "quantum_delta_0_resolved.qasm").mkdir(parents=True)
    status, _, err = command("export", "--out", tmp_path / out)
    assert (status, len(err.splitlines())) == (2, 1)
    assert str(tmp_path / out) in err
