"""The loader's images as text and JSON."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ketlearn.core.wording import block

if TYPE_CHECKING:
    from ketlearn.loader.images import ImageModel, Picture


def picture_json(picture: "Picture") -> dict[str, Any]:
    """Return the figures of a loaded image."""
    model = picture.model
    return {
        "simulated": True,
        "qubits": model.qubits,
        "gates": model.gates,
        "exact_gates": model.exact_gates,
        **asdict(model.distances),
        "settings": model.settings,
        "frames": [{"step": frame.step, "kl": frame.kl} for frame in picture.frames],
    }


def describe_picture(picture: "Picture") -> str:
    """Return what a circuit that loads an image costs, and how near it comes."""
    model, (rows, columns) = picture.model, picture.target.shape
    lines = {
        "Gates": f"{model.gates:,} two-qubit gates; exact preparation takes {model.exact_gates:,}",
        "Error": f"KL {model.kl:.3g}, total variation {model.distances.tv:.3g}",
        "Training": "KL " + ", ".join(f"{frame.kl:.3g} at step {frame.step}" for frame in picture.frames),
        "Bits": "; ".join(model.bins.layout()),
    }
    return block(f"A {rows} x {columns} image on {model.qubits} simulated qubits, by qGAN", lines)


def generator_json(model: "ImageModel") -> dict[str, Any]:
    """Return the figures of a trained generator and its twin."""
    return {
        "simulated": True,
        "classes": list(model.classes),
        "qubits": model.circuit.qubits,
        "gates": model.circuit.two_qubit_gates,
        "steps": model.steps,
        "trained_on": model.trained_on,
        "held_out": model.held_out,
        "parameters": model.parameters,
        "scores": {name: asdict(score) for name, score in model.scores.items()},
    }


def describe_generator(model: "ImageModel") -> str:
    """Return the scores of the circuit beside those of its twin, and what they mean."""
    circuit, sizes = model.circuit, model.parameters
    lines = {
        "Classes": ", ".join(model.classes),
        "Quantum": f"{circuit.qubits} simulated qubits, {circuit.two_qubit_gates:,} two-qubit gates, "
        f"{sizes['quantum']:,} trained numbers",
        "Classical": f"a network of {sizes['classical']:,} trained numbers in the circuit's place",
        "Shared": "the discriminator's design, the training, and a classical decoder (principal components "
        "and a contrast curve) that turns a generator's code into pixels",
    }
    text = block(f"Generators trained on {model.trained_on:,} images for {model.steps:,} steps", lines)
    if not model.scores:
        return f"{text}\n\nNo images were held out, so there are no scores."
    rows = [
        f"  {name.capitalize():<14}{score.accuracy:>8.1%}{score.spread:>10.2f}{score.distance:>10.2f}"
        for name, score in model.scores.items()
    ]
    meanings = {
        "Accuracy": "how often a classifier trained on them names the intended class",
        "Spread": "the variety within a class, where theirs is 1",
        "Distance": "to the nearest training image, where theirs is 1; copies would score 0",
    }
    table = "\n".join([f"{'Accuracy':>24}{'Spread':>10}{'Distance':>10}", *rows])
    return "\n\n".join([text, table, block(f"Judged by {model.held_out:,} held-out real images", meanings)])
