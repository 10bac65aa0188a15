"""The Flask app: the paths that the API server calls."""

import time
from collections.abc import Callable

from flask import Flask, Response, request
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge, ServiceUnavailable

from podspread.policies import names
from podspread.webhook.admission.bodies import Bodies, GaveUpError
from podspread.webhook.admission.handler import AdmissionHandler
from podspread.webhook.admission.metrics import Metrics, Result
from podspread.webhook.admission.review import (
    NotAReviewError,
    Request,
    Review,
    read_review,
    read_review_without_object,
)
from podspread.webhook.cluster.pods.probe import PROBED_POD, Served
from podspread.webhook.logs import log

_JSON = "application/json"


def create_app(
    handler: AdmissionHandler,
    metrics: Metrics,
    served: Callable[[], Served | None] = lambda: None,
    note_eviction: Callable[[Request], None] = lambda _: None,
) -> Flask:
    app = Flask(__name__, static_folder=None)
    bodies = Bodies()

    def respond(answer: Callable[[Review], bytes]) -> Response:
        try:
            content = bodies.process(request.environ, lambda body: answer(read_review(body)))
        except GaveUpError as error:
            content = handler.skip(_identify(error), error.result, str(error))
        except NotAReviewError as error:
            raise BadRequest(f"The body is not an AdmissionReview: {error}.") from None
        return Response(content, content_type=_JSON)

    @app.post("/mutate")
    @app.post("/mutate/<policy>")
    def mutate(policy: str | None = None) -> Response:
        started = time.perf_counter()
        response = respond(lambda review: handler.answer(review, namespace_policy=policy))
        metrics.duration.observe(time.perf_counter() - started)
        return response

    def answer_probe(review: Review) -> bytes:
        details = served() if review.request.name == PROBED_POD else None
        return review.allow(warnings=[names.PROBE_ANSWER, *([str(details)] if details else [])])

    @app.post("/probe")
    def probe() -> Response:
        return respond(answer_probe)

    def answer_eviction(review: Review) -> bytes:
        note_eviction(review.request)
        return review.allow()

    @app.post("/evictions")
    def evictions() -> Response:
        return respond(answer_eviction)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        metrics.count(Result.INVALID)
        cause = error.description
        log("request refused", level="warning", status=error.code, client=request.remote_addr, cause=cause)
        return Response(
            f"{cause}\n", error.code, error.get_headers(), content_type="text/plain; charset=utf-8"
        )

    return app


def _identify(error: GaveUpError) -> Review:
    try:
        return read_review_without_object(error.start)
    except NotAReviewError:
        refusal = ServiceUnavailable if error.result is Result.OVERLOADED else RequestEntityTooLarge
        raise refusal(f"The body was not read, because {error}.") from None
