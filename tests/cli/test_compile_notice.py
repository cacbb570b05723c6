import numba

from qusfc.cli.compile_notice import notify_on_compile


def test_notice_is_printed_once_for_several_compilations(capsys):
    with notify_on_compile():
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1
