"""Payment card numbers. One long number in ten passes their checksum, and so does every IMEI."""

import re
from collections.abc import Iterator

from langmem_ext.text.sentences import Span

_SEPARATOR = r"[ \u00a0\u2007\u2009\u202f.\u2010-\u2015-]"
_NUMBER = re.compile(rf"(?<![A-Za-z\d_.+-])(?<!\d )[2-6]\d{{3}}(?:{_SEPARATOR}?\d){{9,24}}")
_ISSUED = re.compile(
    r"4\d{15}|(?:5[1-5]|2[2-7]|35|6[0245]|50|5[6-8]|67)\d{14}|3[47]\d{13}|3[068]\d{12}"
)
_RARE_LENGTH = re.compile(r"4\d{12}|[456]\d{16,18}")
_GROUPINGS = ((4, 4, 4, 4), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3), (4, 4, 4, 4, 3), (4, 3, 3, 3))
_OF_A_CARD = re.compile(
    r"(?<!gift )(?<!loyalty )(?<!sim )(?<!library )card|visa|amex|american express|discover|debit"
    r"|credit|\bcc\b|\bpan\b|charge|\bpay|declin|\bexp|cv[vc]|karte|tarjeta|carte|cartão|carta"
    r"|kaart|карт|卡|カード",
    re.IGNORECASE,
)
_OF_SOMETHING_ELSE = re.compile(
    r"order|track|imei|serial|invoice|ticket|\bref|account|customer|member|loyalty|gift|\bsim\b"
    r"|parcel|package|shipment|consignment|booking|confirmation|transaction|receipt|policy|claim"
    r"|\bcase\b|barcode|isbn|iban|meter|device|phone|(?<![a-z])ids?\b|(?-i:[a-z]Id)|\bsku|library"
    r"|pedido|bestell|sendung|commande|ordine|заказ|订单|注文",
    re.IGNORECASE,
)
_REACH = 60


def find(text: str) -> Iterator[Span]:
    for match in _NUMBER.finditer(text):
        groups = list(re.finditer(r"\d+", match[0]))
        # The match may run on into an expiry date, so each shorter length is tried too.
        for count in range(len(groups), 0, -1):
            sizes = tuple(len(group[0]) for group in groups[:count])
            span = match.start(), match.start() + groups[count - 1].end()
            if (count == 1 or sizes in _GROUPINGS) and _is_card(text, span, grouped=count > 1):
                yield span
                break


def _is_card(text: str, span: Span, *, grouped: bool) -> bool:
    digits = "".join(filter(str.isdigit, text[slice(*span)]))
    before, after = text[max(span[0] - _REACH, 0) : span[0]], text[span[1] : span[1] + _REACH // 3]
    usual = _ISSUED.fullmatch(digits)
    if not (usual or _RARE_LENGTH.fullmatch(digits)) or not _passes_checksum(digits):
        return False
    if re.match(r"[A-Za-z\d]", after):
        return False
    # The nearest word before the number says what it is; failing that, the nearest one after.
    card, other = (
        max((word.end() for word in words.finditer(before)), default=0)
        or -min((word.end() for word in words.finditer(after)), default=2 * _REACH)
        for words in (_OF_A_CARD, _OF_SOMETHING_ELSE)
    )
    return card > other or (card == other and bool(usual or grouped))


def _passes_checksum(digits: str) -> bool:
    values = [int(digit) for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * v, 10)) for v in values[1::2])) % 10 == 0
