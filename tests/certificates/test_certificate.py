"""The certificate as a record: its words, and its stored format."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import skunlearn
from skunlearn import Certificate, DistributionalUnlearner
from skunlearn.certificates._report import confidence, round_down, round_up
from skunlearn.families import Gaussian


@pytest.fixture(params=[None, Gaussian(1)], ids=["distribution-free", "gaussian"])
def certificate(request, pair):
    return DistributionalUnlearner(family=request.param, delta=0.01).fit(*pair).certify_


def words(certificate):
    return " ".join(str(certificate).split())


def test_says_what_about_what_under_which_assumptions_and_how_surely(certificate):
    text = words(certificate)
    subject = "about the Gaussian model" if certificate.family else "about the edited data"
    for phrase in [
        "Deleted 60 of 120 forget rows",
        subject,
        "confidence 99%",
        f"at least {round_down(certificate.removal_tv)}",
        f"at most {round_up(certificate.preservation_tv)}",
        "i.i.d.",
        "not fitted to these rows",
        "nothing deleted this selection everything deleted",
        "not of any model",
    ]:
        assert phrase in text
    assert ("naming a family gives them" in text) == (certificate.family is None)
    assert "nothing could be certified" not in text


def test_printed_numbers_round_the_safe_way():
    assert (round_down(0.6789), round_up(0.6781)) == ("0.678", "0.679")
    assert (round_down(0.99999), round_up(1e-9 / 3)) == ("0.999", "3.34e-10")
    assert (round_up(1 - 0.8), round_down(np.inf)) == ("0.2", "inf")
    assert [confidence(d) for d in (0.05, 1e-7, 1e-20)] == ["95%", "99.99999%", "1 - 1e-20"]


def test_html_keeps_text_as_text(certificate):
    attack = "<script>alert('&')</script>"
    edited = dataclasses.replace(
        certificate, family=attack, strategy=attack, subject=attack, warnings=(attack,)
    )
    html = edited._repr_html_()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 4
    assert "<table>" in html


def test_is_frozen(certificate):
    with pytest.raises(dataclasses.FrozenInstanceError):
        certificate.delta = 0.5


def test_json_round_trip(certificate):
    text = certificate.to_json()
    assert (
        Certificate.from_json(text) == Certificate.from_json(text.encode()) == certificate
    )
    assert str(Certificate.from_json(text)) == str(certificate)
    stored = json.loads(text)
    assert stored["format_version"] == 2
    assert stored["library_version"] == skunlearn.__version__
    assert (stored["n_removed"], stored["strategy"], stored["seed"]) == (60, "selective", 0)


def test_infinite_levels_are_strict_json(pair):
    forget, retain = np.c_[pair[0], np.ones(120)], np.c_[pair[1], np.zeros(150)]
    c = DistributionalUnlearner(family=Gaussian()).fit(forget, retain).certify_
    assert "Infinity" not in c.to_json()
    assert Certificate.from_json(c.to_json()).epsilon == np.inf
    assert "Preservation: nothing could be certified" in words(c)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "no certificate"),
        ({"format_version": 3}, "format version 3.*newer skunlearn"),
        ({"kind": "other"}, "kind"),
        ({"delta": "small"}, "certificate.delta should be of type float"),
        ({"delta": 2}, "0 < delta < 1"),
        ({"n_forget": True}, "n_forget should be of type int"),
        ({"extra": 1}, r"unexpected: \['extra'\]"),
        ({"removals": [{"curve": "cubic"}]}, "certificate.removals should be"),
        ({"removals": [{"curve": "gaussian"}]}, r"Missing: \['shift'\]"),
        ({"removals": [{"curve": "gaussian", "shift": float("nan")}]}, "distance"),
        (
            {"removals": [{"curve": "polygon", "x": [0, 0.5, 1], "y": [1, 0.9, 0]}]},
            "convex",
        ),
    ],
)
def test_damaged_json_is_refused(certificate, change, message):
    with pytest.raises(ValueError, match=message):
        Certificate.from_json(json.dumps(json.loads(certificate.to_json()) | change))


def test_other_input_is_refused():
    for text in ["", "certificate.json", "[" * 100_000]:
        with pytest.raises(ValueError, match="not valid JSON"):
            Certificate.from_json(text)
    with pytest.raises(ValueError, match="limited to 50,000,000 characters"):
        Certificate.from_json(" " * 50_000_001)
    with pytest.raises(TypeError, match="JSON text itself"):
        Certificate.from_json(Path("certificate.json"))


@pytest.mark.parametrize("name", ["distribution_free", "gaussian", "joint", "removal"])
def test_stored_certificates_open_whole(name):
    """These files were written by format version 1, and must never be rewritten."""
    stored = (Path(__file__).parent / f"v1_{name}.json").read_bytes()
    certificate = Certificate.from_json(stored)
    expected = json.loads(stored) | {"format_version": 2}
    for part in expected.get("parts", [expected]):
        part["seal"] = None
    if name == "removal":
        expected |= {"method": "newton", "not_covered": []}
    assert json.loads(certificate.to_json()) == expected
    assert "Guarantee" in str(certificate)
    if name != "joint":
        result = certificate.verify(np.ones((75, 2)))
        assert not result
        assert "format version 1" in words(result)
