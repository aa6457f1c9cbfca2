"""Bring the bank's mixture up to the latest counts, which it has yet to see.

A copy of the mixture is moved along the bank's velocity to the time of some pooled counts, and updated with
them by `kalman.observe`. The pool's `recent` updates are taken one by one, and all before them at once, at
their mean time. So a user who asks after every update pays for one basis, and the result is the same to the
last bit however often it was asked for.
"""

from ketlearn.core.arrays import Reals
from ketlearn.state.tracking.beliefs import Beliefs
from ketlearn.state.tracking.pools import Piece, ProjectorPool, ShotPool


class Nowcast:
    """The belief now, from one step of the bank until its next.

    Args:
        mixture: The bank's, which is not changed.
        velocity: dc/dt, of shape (D,).
        time: That of the mixture.
    """

    def __init__(self, mixture: Beliefs, velocity: Reals, time: float) -> None:
        self._start, self._velocity = (mixture, time), velocity
        self._belief, self._time, self._taken = mixture, time, 0

    def belief(self, pool: ShotPool | ProjectorPool, intensity: float, noise: Reals) -> Beliefs:
        """Return the belief after all of a pool. It is for reading only, and holds until the pool grows.

        Args:
            pool: The counts since the step.
            intensity: The unit of the mixture's, or 0 if there has been no light yet.
            noise: Of the source, as for `Beliefs.observe`.
        """
        updates, merged = int(pool.totals.updates), pool.merged()
        if intensity and self._taken < updates:
            if self._taken < merged or not self._taken:
                self._belief, self._time, self._taken = self._start[0].repeat(1), self._start[1], 0
            for piece in pool.pieces(self._taken, intensity):
                self._take(piece, noise)
            self._taken = updates
        return self._belief.moved(self._velocity * (pool.totals.now - self._time))

    def _take(self, piece: Piece, noise: Reals) -> None:
        self._belief.means += self._velocity * (piece.time - self._time)
        self._belief.update(piece.data, noise)
        self._time = piece.time
