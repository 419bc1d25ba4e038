"""How providers say that an answer is incomplete, or that they are down."""

import pytest
from botocore.exceptions import ClientError
from langchain_core.messages import AIMessage

from langmem_ext import WriteError
from langmem_ext.support.outages import is_outage, retry_after
from langmem_ext.writing.extraction.answers import answer_of


@pytest.mark.parametrize(
    "details",
    [
        {"stop_reason": "model_context_window_exceeded"},
        {"finish_reason": "model_length"},
        {"finish_reason": "SAFETY"},
        {"stopReason": "max_tokens"},
        {"finish_reason": "something_new", "normalized_finish_reason": "length"},
    ],
)
def test_an_answer_that_was_cut_off_is_refused(details):
    with pytest.raises(WriteError, match="cut off"):
        answer_of(AIMessage('{"memories": []}', response_metadata=details))


@pytest.mark.parametrize(
    ("status", "outage"), [(500, True), (429, True), (424, True), (400, False)]
)
def test_bedrocks_outages_are_not_the_jobs_fault(status, outage):
    details = {"HTTPStatusCode": status, "HTTPHeaders": {"retry-after": "7"}}
    error = ClientError({"Error": {"Code": "Any"}, "ResponseMetadata": details}, "Converse")

    assert (is_outage(error), retry_after(error)) == (outage, 7)
