"""Files in the manner of labs, each of which has a tempting wrong reading."""

import pytest

from ketlearn import InputError, recommend, state


@pytest.fixture
def cases(real_data):
    return real_data.parents[1] / "cases"


def fidelity(counts, target):
    return state.fit(counts, "mle").fidelity(target).value


@pytest.mark.parametrize(
    ("name", "options", "target", "expected"),
    [
        ("singles_as_rates.csv", {}, "bell", 0.985),
        ("accidentals_as_rates.csv", {}, "bell", 0.96),
        ("mean_rates.csv", {}, "bell", 0.97),
        ("reversed_bits.json", {"bits": [0, 1]}, "0R", 0.967),
        ("reversed_bits_probabilities.json", {"bits": [0, 1]}, "0R", 0.967),
    ],
)
def test_the_right_fidelity(name, options, target, expected, cases):
    assert fidelity(state.read_counts(cases / name, **options), target) == pytest.approx(expected, abs=0.005)


def test_what_is_missing_is_asked_for(cases):
    assert "give the coincidence window" in " ".join(state.read_counts(cases / "singles_no_window.csv").notes)
    assert not state.read_counts(cases / "mean_rates.csv").has_shots
    assert state.read_counts(cases / "mean_rates_as_totals.csv").has_shots


@pytest.mark.parametrize(
    ("name", "by", "targets"),
    [
        ("two_states.csv", "state", ["bell", "psi-"]),
        ("two_inputs.csv", "input", ["+", "R"]),
        ("two_devices.json", "device", ["bell", "psi-"]),
    ],
)
def test_two_states_give_two_results(name, by, targets, cases):
    with pytest.raises(InputError, match=f"--by {by} "):
        state.read_counts(cases / name)
    assert min(map(fidelity, state.read_groups(cases / name, by).values(), targets)) > 0.95


@pytest.mark.parametrize(
    ("read", "name", "cause"),
    [
        (state.read_counts, "parity_counts.csv", "parities"),
        (state.read_counts, "shot_bits.csv", "a bit each"),
        (recommend.read_ratings, "indexed_ratings.csv", "ambiguous"),
        (recommend.read_titles, "titles_cp1250.csv", "--encoding"),
    ],
)
def test_refusals(read, name, cause, cases):
    with pytest.raises(InputError, match=cause):
        read(cases / name)
