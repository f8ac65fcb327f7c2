"""From all the tokens and merges of a tokenizer to the little that rules need of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from qlint.api import Path, Setting, Token, Vocabulary, value_at
from qlint.api.tokenizer import BrokenMerge, Misnumbered

#: The first line of `merges.txt`, which is no merge.
MERGES_HEADER = "#version"
_TRUNCATION = ("truncation", "max_length")
_VOCAB = ("model", "vocab")
_MERGES = ("model", "merges")


class Malformed(Exception):
    """The data is not laid out as a tokenizer."""


class TokenTable(NamedTuple):
    ids: Mapping[str, int]
    #: The number of entries, by which the loader numbers the tokens that it adds.
    size: int
    #: Gives the token with this id and text its place.
    place: Callable[[int, str], Token]

    def find(self, text: str | None) -> Token | None:
        return self.place(self.ids[text], text) if text and text in self.ids else None


def table_of_map(ids: Any, at: Path, file: str) -> TokenTable:
    """Each pass over the vocabulary runs in C."""
    if not isinstance(ids, dict) or not set(map(type, ids.values())) <= {int}:
        raise Malformed
    if min(ids.values(), default=0) < 0:
        raise Malformed
    return TokenTable(ids, len(ids), lambda number, text: Token(number, text, (*at, text), file))


def table_of_list(texts: Sequence[str], place: Callable[[int, str], Token]) -> TokenTable:
    """A blank entry takes an id, which no text is given."""
    return TokenTable(
        {text: number for number, text in enumerate(texts) if text}, len(texts), place
    )


def summarise(table: TokenTable, end_text: str | None, added: Sequence[Token] = ()) -> Vocabulary:
    ids = set(table.ids.values())
    shared_id = _shared_id(table) if len(ids) < len(table.ids) else None
    ids.difference_update(token.id for token in added)
    last = None
    if ids:
        index = list(table.ids.values()).index(max(ids))
        last = table.find(list(table.ids)[index])
    return Vocabulary(
        last=last,
        size=table.size,
        added={token.text: token for token in added},
        end=table.find(end_text),
        shared_id=shared_id,
    )


def _shared_id(table: TokenTable) -> tuple[Token, Token] | None:
    """The one that is more likely wrong comes first: ids are written in ascending order."""
    first_with: dict[int, tuple[int, str]] = {}
    for index, (text, number) in enumerate(table.ids.items()):
        if number in first_with:
            earlier_index, earlier_text = first_with[number]
            earlier, later = table.place(number, earlier_text), table.place(number, text)
            is_later_in_place = abs(index - number) < abs(earlier_index - number)
            return (earlier, later) if is_later_in_place else (later, earlier)
        first_with[number] = index, text
    return None


def summarise_json(data: Any, file: str, end_text: str | None) -> Vocabulary:
    """For the data of `tokenizer.json`. Raises `Malformed` for whatever the schema refuses."""
    table = _table_of_json(value_at(data, _VOCAB), file)
    model = data["model"]
    added = _added_tokens(data.get("added_tokens", []), file)
    truncation = None
    if data.get("truncation") is not None:
        truncation = Setting(_natural(value_at(data, _TRUNCATION)), _TRUNCATION, file)
    lacks_merges = model.get("type") == "BPE" and model.get("merges") is None
    prefix = model.get("continuing_subword_prefix")
    merges = elements_of(model.get("merges"))
    broken = find_broken_merge(merges, table, prefix if isinstance(prefix, str) else "")
    inserted = list(_inserted(data.get("post_processor"), file))
    vocabulary = summarise(table, end_text, added)
    return vocabulary._replace(
        inserted={token.id for token in inserted},
        truncation=truncation,
        missing_merges=Setting("merges", ("model", "type"), file) if lacks_merges else None,
        broken_merge=broken._replace(at=(*_MERGES, broken.number), file=file) if broken else None,
        renumbered=_renumbered(added, table),
        misinserted=_misinserted(inserted, vocabulary.added, table),
        missing_unknown=_missing_unknown(model, table, file),
        lowercases=_lowercases(data.get("normalizer"), file),
    )


def _table_of_json(vocab: Any, file: str) -> TokenTable:
    """Unigram lists pairs of a token and its score, in the order of their ids."""
    if not isinstance(vocab, list):
        return table_of_map(vocab, _VOCAB, file)
    if not set(map(type, vocab)) <= {list} or not set(map(len, vocab)) <= {2}:
        raise Malformed
    texts = [str(text) for text, _ in vocab]
    return table_of_list(texts, lambda number, text: Token(number, text, (*_VOCAB, number), file))


def _natural(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise Malformed
    return value


def _added_tokens(entries: Any, file: str) -> list[Token]:
    if not isinstance(entries, list):
        raise Malformed
    tokens = []
    for index, entry in enumerate(entries):
        text = value_at(entry, ("content",))
        if not isinstance(text, str):
            raise Malformed
        tokens.append(Token(_natural(entry.get("id")), text, ("added_tokens", index, "id"), file))
    return tokens


def _renumbered(added: Sequence[Token], table: TokenTable) -> Misnumbered | None:
    """The loader reads no id of an added token: it gives each new one the next that is free."""
    given: dict[str, int] = {}
    next_id = table.size
    for token in added:
        if not token.text:
            continue
        number = given.setdefault(token.text, table.ids.get(token.text, next_id))
        if number != token.id:
            return Misnumbered(token, number)
        next_id = max(next_id, number + 1)
    return None


def find_broken_merge(
    merges: Sequence[Any], table: TokenTable, prefix: str = ""
) -> BrokenMerge | None:
    """The first, without its place. A merge is a pair, or its two parts with a space between."""
    tokens = table.ids
    if _are_sound(merges, tokens, prefix):
        return None
    broken = [
        number
        for number, merge in enumerate(merges)
        if not _are_sound([merge], tokens, prefix) and not str(merge).startswith(MERGES_HEADER)
    ]
    if not broken:
        return None
    merge = merges[broken[0]]
    parts = merge.split(" ") if isinstance(merge, str) else elements_of(merge)
    absent = None
    if [type(part) for part in parts] == [str, str]:
        needed = *parts, parts[0] + parts[1][len(prefix) :]
        absent = next(text for text in needed if text not in tokens)
    return BrokenMerge(broken[0], absent, len(broken))


def _are_sound(merges: Sequence[Any], tokens: Mapping[str, int], prefix: str) -> bool:
    kinds, skipped = set(map(type, merges)), len(prefix)
    if kinds not in ({str}, {list}):
        return not merges
    pairs = [merge.split(" ") for merge in merges] if kinds == {str} else merges
    try:
        joined = (first + second[skipped:] for first, second in pairs)
        return all(map(tokens.__contains__, chain(joined, chain.from_iterable(pairs))))
    except (ValueError, TypeError):  # no pair, or a list in the place of a token
        return False


def _inserted(processor: Any, file: str) -> Iterator[Token]:
    """Only what a single text gets: a pair may never be encoded."""
    for at, step in _steps(processor, ("post_processor",), "processors"):
        places: list[tuple[Path, Path]] = [((key, 1), (key, 0)) for key in ("cls", "sep")]
        names = (value_at(each, ("SpecialToken", "id")) for each in elements_of(step.get("single")))
        for name in dict.fromkeys(map(str, names)):
            entry = "special_tokens", name
            count = len(elements_of(value_at(step, (*entry, "ids"))))
            places += [((*entry, "ids", each), (*entry, "tokens", each)) for each in range(count)]
        for id_at, text_at in places:
            number, text = value_at(step, id_at), value_at(step, text_at)
            if type(number) is int:
                yield Token(number, text if isinstance(text, str) else "", (*at, *id_at), file)


def _steps(step: Any, at: Path, key: str) -> list[tuple[Path, dict[str, Any]]]:
    """A sequence stands for its members, which are listed under `key`."""
    members = elements_of(value_at(step, (key,)))
    steps = [((*at, key, index), each) for index, each in enumerate(members)] or [(at, step)]
    return [(place, each) for place, each in steps if isinstance(each, dict)]


def _misinserted(
    inserted: Sequence[Token], added: Mapping[str, Token], table: TokenTable
) -> Misnumbered | None:
    for token in inserted:
        meant = added.get(token.text) or table.find(token.text)
        if meant and token.text and meant.id != token.id:
            return Misnumbered(token, meant.id)
    return None


def _missing_unknown(model: dict[str, Any], table: TokenTable, file: str) -> Setting | None:
    """Old files do not name the model's type."""
    text = model.get("unk_token")
    is_word_piece = model.get("type") == "WordPiece" or "max_input_chars_per_word" in model
    if is_word_piece and isinstance(text, str) and text not in table.ids:
        return Setting(text, ("model", "unk_token"), file)
    return None


def _lowercases(normalizer: Any, file: str) -> Setting | None:
    for at, step in _steps(normalizer, ("normalizer",), "normalizers"):
        if step.get("type") == "BertNormalizer" and isinstance(step.get("lowercase"), bool):
            return Setting(step["lowercase"], (*at, "lowercase"), file)
    return None


def elements_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
