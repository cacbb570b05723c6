"""Configuration of the whole suite: deterministic, with no display and no network access."""

import ipaddress
import os
import socket
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from qusfc.cli.application import main

# An environment variable is inherited by subprocesses, and avoids importing matplotlib here.
os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("deterministic", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("deterministic")


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def restrict_to_loopback(connect):
    def connect_if_loopback(self, address):
        if self.family in (socket.AF_INET, socket.AF_INET6) and not is_loopback(address[0]):
            # This raises a `BaseException`, so a client's retry loop cannot catch it.
            pytest.fail(f"a test tried to connect to {address}")
        return connect(self, address)

    return connect_if_loopback


@pytest.fixture(autouse=True, scope="session")
def no_network():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("connect", "connect_ex"):
            patch.setattr(socket.socket, name, restrict_to_loopback(getattr(socket.socket, name)))
        yield


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Return a function that runs `qusfc` in this process. An unhandled exception propagates to the test."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command
