"""Our own JSON Lines format, which holds a space whole. docs/operating.md describes it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from langmem_ext.core import Address
from langmem_ext.errors import InputError
from langmem_ext.exchange.jsonfiles import Located, at
from langmem_ext.exchange.parcels import Dump, Owner, Parcels, Reading
from langmem_ext.recall.index import indexing
from langmem_ext.records import (
    ACCESSES,
    EXPORT_FORMAT,
    KINDS,
    RECORD_FIELDS,
    SOURCES,
    STATUSES,
    VERDICTS,
    Amendment,
    Entry,
    exported,
)
from langmem_ext.storage import entries, sightings, spaces, tombstones, withheld
from langmem_ext.storage.columns import micros
from langmem_ext.storage.keys import Key
from langmem_ext.storage.migrations import exports
from langmem_ext.storage.origins import Fate
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import inputs
from langmem_ext.text.messages import digest
from langmem_ext.text.sentences import planted
from langmem_ext.writing.forget import members
from langmem_ext.writing.reconcile import settle
from langmem_ext.writing.writer import Change, is_planted


def write(address: Address) -> Iterator[dict[str, Any]]:
    with address.read_own() as own:
        for space in own:
            yield from _lines(space)
        yield from members.exported_writings(own[0]) if own and not address.scope else ()


def _lines(space: StoredSpace) -> Iterator[dict[str, Any]]:
    yield {
        "format": EXPORT_FORMAT,
        "type": "space",
        "tenant": space.key.tenant,
        "space": space.name,
        "scope": space.key.scope,
        "shared": space.shared,
        "secret": space.secret.hex(),
        "grants": [[user, access] for user, access in spaces.members(space).items()],
        "withheld": [[str(found), record_id] for found, record_id in withheld.dump(space)],
        "forgotten": list(map(str, tombstones.dump(space))),
    }
    yield from (exported(entry, space.key.tenant) for entry in entries.every(space))
    for row in sightings.dump(space):
        # Tools that read JSON as doubles would round a 64-bit digest.
        yield {"format": EXPORT_FORMAT, "type": "message", **row, "digest": str(row["digest"])}


def read(located: Located, reading: Reading) -> Parcels:
    dumps: dict[tuple[Owner, str | None], Dump] = {}
    owner = tenant = None
    for place, line in located:
        with at(place):
            if line["format"] != EXPORT_FORMAT:
                raise InputError(
                    f"its format is {line['format']!r:.40}, and this version reads "
                    f"{EXPORT_FORMAT}. Upgrade langmem-ext."
                )
            kind = line.get("type")
            if kind == "shared":  # The shared space's own export brings these back.
                reading.skip("records of shared spaces")
                continue
            if kind != "message":
                tenant = line.get("tenant") and inputs.label(line["tenant"], "tenant")
            place_of = (line.get("space"), line.get("scope"))
            if kind == "space" or (
                kind is None and (not owner or (owner.name, owner.scope) != place_of)
            ):
                scope = line.get("scope") and inputs.label(line["scope"], "scope")
                owner = Owner(
                    inputs.name(line["space"], "space"),
                    bool(line.get("shared")),
                    scope=scope or None,
                )
            if owner is None:
                raise InputError("it comes before any space.")
            dump = dumps.setdefault(
                (owner, tenant), Dump(tenant=tenant, names_tenant="tenant" in line)
            )
            if kind == "space":
                dump.secret = bytes.fromhex(line["secret"])[:64]
                dump.grants = {
                    user and inputs.name(user, "A user id"): inputs.choice(
                        access, "access", ACCESSES
                    )
                    for user, access in line["grants"]
                }
                dump.withheld = [
                    (_digest(found), inputs.name(record_id, "id"))
                    for found, record_id in line.get("withheld", ())
                ]
                dump.forgotten = list(map(_digest, line.get("forgotten", ())))
            elif kind == "message":
                dump.sightings.append(_sighting(line))
            else:
                dump.entries.append(_entry(line))
    return [(owner, dump) for (owner, _), dump in dumps.items()]


def store(change: Change, dump: Dump) -> int:
    """Add what the space lacks. An empty space becomes an exact copy."""
    space = change.space
    seen = {_identity(row) for row in sightings.dump(space)}
    have = {entry.id for entry in entries.by_ids(space, [entry.id for entry in dump.entries])}
    have |= tombstones.among(space, (entry.id for entry in dump.entries))
    log = {row["seq"]: row for row in dump.sightings}
    if dump.secret and not space.last_seq:
        spaces.set_secret(space, dump.secret)
    for entry in dump.entries:
        if (
            entry.kind == "episode"
            and entry.verdict != "version"
            and (space.secret != dump.secret or entry.seq not in log)
        ):
            log[entry.seq] = {
                "thread_id": entry.thread_id or "",
                "message_id": entry.message_id,
                "redacted": None,
                "fate": None,
                "author": entry.source,
                "borrowed": (),
                "seq": entry.seq,
                "at": micros(entry.valid_from),
                "digest": digest(space.secret, entry.source, entry.text),
            }
    # A message that the space has seen and no longer holds was forgotten there, and stays so.
    rows = [row for row in log.values() if _identity(row) not in seen]
    known = log.keys() - {row["seq"] for row in rows}
    new = [entry for entry in dump.entries if entry.id not in have and entry.seq not in known]
    if new or rows:
        offset = space.take_seqs(max([*(e.seq for e in new), *(row["seq"] for row in rows)]))[0] - 1
        new = [_moved(change, entry, offset) for entry in new]
        change.save(new)
        change.index(new, [indexing.passages_of(entry) for entry in new])
        sightings.load(space, [row | {"seq": row["seq"] + offset} for row in rows])
        for slot in {entry.slot for entry in new if entry.key} if offset else ():
            values = entries.in_slot(space, slot)
            moved = [entry for entry in settle(values) if entry not in values]
            change.update(moved, "imported beside another value", values)
        outside = [e for e in dump.entries if (e.kind, e.source) == ("episode", "tool")]
        for entry in (e for e in new if is_planted(e) and e.kind != "episode"):
            texts = (e.text for e in outside if e.thread_id == entry.thread_id)
            withheld.add(space, entry.id, planted(entry.text, entry.quote, texts), "tool")
        withheld.load(space, dump.withheld if space.secret == dump.secret else ())
        change.log("import", None, f"{len(new)} records")
    tombstones.load(space, dump.forgotten)
    for user, access in dump.grants.items() if space.shared else ():
        member = (
            spaces.ensure(space.conn, Key(space.key.tenant, user)).id if user else spaces.EVERYONE
        )
        spaces.grant(space, member, access)
    return len(new)


def _identity(row: dict[str, Any]) -> tuple[object, ...]:
    return row["thread_id"], row["message_id"], row["at"], row["digest"]


def _moved(change: Change, entry: Entry, offset: int) -> Entry:
    space, metadata = change.space, entry.metadata
    if entry.kind == "summary" and isinstance(metadata.get("through"), int):
        metadata = metadata | {"through": metadata["through"] + offset}
    # Erasing a user must find what they wrote here.
    member = space.shared and entry.writer and entry.author
    writer = spaces.ensure(space.conn, Key(space.key.tenant, member)).id if member else None
    return replace(
        entry, space=space.name, seq=entry.seq + offset, metadata=metadata, writer=writer
    )


def _sighting(line: dict[str, Any]) -> dict[str, Any]:
    return {
        "thread_id": line["thread_id"] and inputs.thread_name(line["thread_id"]),
        "seq": _seq(line["seq"]),
        "message_id": line["message_id"] and inputs.name(line["message_id"], "message_id"),
        "digest": _digest(line["digest"]),
        "at": int(line["at"]),
        "redacted": bool(line["redacted"]) or None,
        "fate": line.get("fate") and inputs.choice(line["fate"], "fate", get_args(Fate)),
        "author": line.get("author") and inputs.choice(line["author"], "author", SOURCES),
        "borrowed": tuple(inputs.count(n, "borrowed") for n in line.get("borrowed", ())),
    }


def _digest(value: Any) -> int:
    return int.from_bytes(int(value).to_bytes(8, signed=True), signed=True)


def _seq(value: object) -> int:
    if (seq := inputs.count(value, "seq", 1)) > 100_000_000:
        raise InputError("seq is out of range.")
    return seq


def _amendment(given: dict[str, Any]) -> Amendment:
    sentence = inputs.text(given["sentence"], "sentence", 2 * inputs.MAX_MESSAGE_CHARS)
    names = {name: inputs.name(given[name], name) for name in ("aspect", "value")}
    ids = {name: given[name] and inputs.name(given[name], name) for name in ("other", "pair")}
    return Amendment(sentence, **names, **ids)


def _entry(line: dict[str, Any]) -> Entry:
    line = exports.upgraded(line)
    fields: dict[str, Any] = {name: line[name] for name in RECORD_FIELDS}
    fields |= line["internal"]
    if fields["utc_offset"] is not None and abs(int(fields["utc_offset"])) >= 86_400:
        raise InputError("utc_offset is out of range.")
    for name in ("copy_of", "author", "key", "superseded_by", "thread_id", "message_id", "target"):
        fields[name] = fields[name] and inputs.name(fields[name], name)
    for name in ("valid_to", "expires_at", "said_at", "due_at"):
        fields[name] = inputs.optional_time(fields[name], name)
    checked: dict[str, Any] = {
        **{name: inputs.time(fields[name], name) for name in ("valid_from", "recorded_at")},
        **{name: tuple(map(str, fields[name])) for name in ("derived_from", "quotes", "shown")},
        **{name: float(fields[name]) for name in ("confidence", "feedback")},
        **{name: bool(fields[name]) for name in ("pinned", "auto_pinned", "withdrawn")},
        **{name: inputs.count(fields[name], name) for name in ("trust", "recalls")},
        "id": inputs.name(fields["id"], "id"),
        "slot": str(fields["slot"]),
        "seq": _seq(fields["seq"]),
        "writer": int(bool(fields.pop("by_member"))),
        "kind": inputs.choice(fields["kind"], "kind", KINDS),
        "status": inputs.choice(fields["status"], "status", STATUSES),
        "source": inputs.choice(fields["source"], "source", SOURCES),
        "verdict": inputs.choice(fields["verdict"], "verdict", (*VERDICTS, "version", "forget")),
        "text": inputs.text(fields["text"], "text", 2 * inputs.MAX_MESSAGE_CHARS),
        "quote": fields["quote"] and inputs.clean(fields["quote"]),
        "amendments": tuple(map(_amendment, fields.get("amendments", ()))),
        "cues": inputs.cues(fields["cues"]),
        "triple": inputs.triple(fields["triple"]),
        "metadata": inputs.json_object(
            fields["metadata"], "metadata", 2 * inputs.MAX_METADATA_BYTES, depth=None
        ),
    }
    return Entry(**fields | checked)
