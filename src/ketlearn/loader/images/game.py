"""Adversarial training on codes, the same for either generator."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from ketlearn.core.arrays import Integers, Reals
from ketlearn.loader.images.generators import CODE, Classical, Quantum, as_tensor, draw_noise, network
from ketlearn.loader.qgan.optimiser import Adam, falling

_BATCH, _HIDDEN, _RATE, _BETAS = 128, 128, 0.002, (0.5, 0.99)
_BLUR = 0.5  # noise on what the discriminator sees, so that it cannot learn a few hundred images by heart
_WIDER = 1.15  # codes hold only part of the variance of images, so theirs is aimed a little higher
_CLASS_WEIGHT, _MOMENT_WEIGHT, _WARM_UP = 0.1, 3.0, 0.3


def play(
    generator: Quantum | Classical, codes: Reals, labels: Integers, steps: int, rng: np.random.Generator
) -> Iterator[int]:
    """Train a generator on real codes of classes 0, 1, 2, ..., and yield the number of each step taken.

    The discriminator says whether a code is real for its class, and also names the class. The generator
    plays the minimax game, and pays besides for a wrong name and for a mean or spread unlike the real one.
    """
    real, classes, count = as_tensor(codes), torch.from_numpy(labels), int(labels.max()) + 1
    discriminator = network((CODE, _HIDDEN, _HIDDEN, 2 * count + 1), rng)
    # AMSGRAD would be slowed for good by the huge gradients of the first steps.
    of_generator, of_network = (
        Adam(list(m.parameters()), _BETAS, amsgrad=False) for m in (generator, discriminator)
    )
    centres = as_tensor([codes[labels == k].mean(0) for k in range(count)])
    spreads = as_tensor([_WIDER * max(codes[labels == k].var(0).sum(), 1.0) for k in range(count)])
    shares = np.cumsum(1 / np.bincount(labels)[labels])  # a rare class gets as much practice as any

    def judge(batch: Tensor, asked: Tensor) -> tuple[Tensor, Tensor]:
        output = discriminator(batch + _BLUR * as_tensor(rng.standard_normal(batch.shape)))
        return output[:, -1] + output.gather(1, asked[:, None])[:, 0], output[:, count:-1]

    def moment_error(fake: Tensor, asked: Tensor) -> Tensor:
        members = torch.eye(count, dtype=fake.dtype)[:, asked]
        sizes = members.sum(1)
        means = members @ fake / sizes.clamp(min=1)[:, None]
        variances = members @ (fake - means[asked]).square().sum(1) / (sizes - 1).clamp(min=1)
        # What chance alone adds to a mean's error would reward a narrow generator, so it is taken off.
        offsets = (means - centres).square().sum(1) - variances / sizes.clamp(min=1)
        errors = offsets / spreads + (variances / spreads - 1).square()
        return (sizes - 1).clamp(min=0) @ errors / _BATCH

    for step in range(steps):
        chosen = np.searchsorted(shares, rng.uniform(0, shares[-1], _BATCH))
        asked = classes[chosen]
        fake = generator(asked, draw_noise(_BATCH, rng))

        logits, names = judge(torch.cat([real[chosen], fake.detach()]), asked.repeat(2))
        loss = softplus(-logits[:_BATCH]).mean() + softplus(logits[_BATCH:]).mean()
        loss = loss + cross_entropy(names[:_BATCH], asked)
        of_network.step(torch.autograd.grad(loss, of_network.parameters), _RATE)

        logits, names = judge(fake, asked)
        # The minimax loss keeps more variety, but has no slope while every fake is plain to see.
        loss = -logits.mean() if step < _WARM_UP * steps else -2 * softplus(logits).mean()
        loss = loss + _CLASS_WEIGHT * cross_entropy(names, asked)
        loss = loss + _MOMENT_WEIGHT * moment_error(fake, asked)
        rate = generator.rate * falling(step / steps)
        of_generator.step(torch.autograd.grad(loss, of_generator.parameters), rate)
        yield step + 1
