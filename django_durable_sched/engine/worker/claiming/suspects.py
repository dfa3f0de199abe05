"""Keeping apart the suspects of a crash that took a whole node, so that the next crash shows which of them did it."""

from datetime import timedelta

from ....store import Database
from ....store.queue import endings, leases
from ....store.queue.claim import Claim
from ...processes.heartbeat import node_of

_TRY_AGAIN_IN = timedelta(seconds=1)


def admitted(db: Database, claims: list[Claim]) -> list[Claim]:
    """Hand back the claims that would put a solitary event beside another suspect, and return the rest.

    Call it in the transaction of the claim, so that no event is seen running that is not going to.
    """
    if not (suspects := [claim for claim in claims if claim.isolated]):
        return claims
    node = node_of(suspects[0].worker)
    db.lock(f"suspects:{node}")
    solitary = leases.running_suspects(db, node)
    running, waiting = solitary.keys() - {claim.id for claim in suspects}, []
    for claim in suspects:
        if running and (solitary[claim.id] or any(solitary[id] for id in running)):
            waiting.append(claim)
        else:
            running.add(claim.id)
    if waiting:
        endings.hand_back(db, waiting, delay=_TRY_AGAIN_IN)
    return [claim for claim in claims if claim not in waiting]
