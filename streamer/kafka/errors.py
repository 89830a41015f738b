"""Turning librdkafka's errors into Streamer's. Callers tell them apart by their types.

This is the only module that reads an error's text, which it does where librdkafka has one code for several causes.
"""

from __future__ import annotations

import re

from confluent_kafka import KafkaError, KafkaException

from streamer.errors import KafkaTrouble

# A producer that has failed for good raises SystemError from its own error, if it has a line to log in the same call.
CLIENT_ERRORS = (KafkaException, SystemError)

_ACL_CODES = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)
_SECURITY_CODES = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_FAILOVER_CODES = (
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._WAIT_COORD,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)
_NO_KERBEROS = (
    "sasl.mechanism is GSSAPI (Kerberos, the default), which confluent-kafka's wheels lack. Set another mechanism, or "
    "build confluent-kafka from source against a librdkafka that has it"
)


class MissingTopic(KafkaTrouble):
    """The deployment has not been set up, or a topic of the user's own does not exist."""


class NoAnswer(KafkaTrouble):
    """A leader or a coordinator did not answer, as happens until another broker has taken a dead one's place."""


class AccessDenied(KafkaTrouble):
    """Kafka is up and turns this client away, so waiting will not change its answer."""


class MissingAcl(AccessDenied):
    """Kafka knows this client's principal, and does not allow it what it asked for."""


def reason(error: BaseException | KafkaError) -> str:
    cause = _unwrapped(error)
    return cause.str() if isinstance(cause, KafkaError) else str(cause)


def code_of(error: BaseException | KafkaError) -> int | None:
    cause = _unwrapped(error)
    return cause.code() if isinstance(cause, KafkaError) else None


def kafka_trouble(failure: str, error: BaseException | KafkaError, advice: str = "") -> KafkaTrouble:
    """The error to raise, of the type that fits. It reads "FAILURE: REASON. ADVICE"."""
    kind = _type_of(error, otherwise=NoAnswer if code_of(error) in _FAILOVER_CODES else KafkaTrouble)
    return kind(f"{failure}: {reason(error).rstrip('.')}. {advice}".rstrip())


def unreachable(servers: str, complaint: KafkaError) -> KafkaTrouble:
    cause = re.sub(r"^\S+: | \(after \d+ms.*", "", complaint.str())
    advice = (
        "Check the TLS and SASL settings."
        if complaint.code() in _SECURITY_CODES or re.search("disconnected|handshake|SASL|SSL", cause, re.IGNORECASE)
        else "Check --bootstrap-servers, or start a local one with `streamer dev`."
    )
    return _type_of(complaint)(f"Cannot reach Kafka at {servers}: {cause}. {advice}")


def is_connection_refused(complaint: KafkaError) -> bool:
    """Whether the other end has said no, as opposed to saying nothing."""
    return complaint.code() in _SECURITY_CODES or "refused" in complaint.str()


def is_topic_denied(error: BaseException | KafkaError) -> bool:
    """A transaction that has met the refusal reports only its own state as the code."""
    return code_of(error) == KafkaError.TOPIC_AUTHORIZATION_FAILED or "Topic authorization failed" in reason(error)


def settings_problem(error: Exception) -> str:
    """Why a client could not be made."""
    return _NO_KERBEROS if "No provider for SASL mechanism GSSAPI" in reason(error) else reason(error)


def is_coordinator_lost(facility: str, text: str) -> bool:
    """Whether a line of a producer's debug log says so. librdkafka tells of it nowhere else."""
    return facility == "STATE" and "TxnCoordinator" in text and "-> DOWN" in text


def _type_of(error: BaseException | KafkaError, otherwise: type[KafkaTrouble] = KafkaTrouble) -> type[KafkaTrouble]:
    code, text = code_of(error), reason(error).lower()
    if code in _ACL_CODES or "authorization failed" in text:
        return MissingAcl
    # The codes for TLS and SASL also stand for a handshake that an outage has cut short, which may pass.
    is_denied = (
        code == KafkaError.SASL_AUTHENTICATION_FAILED
        or (code == KafkaError._SSL and "certificate" in text)
        or re.search("sasl authentication|authentication fail|certificate (verify|required)", text)
    )
    return AccessDenied if is_denied else otherwise


def _unwrapped(error: BaseException | KafkaError) -> object:
    if isinstance(error, SystemError) and error.__cause__:
        return _unwrapped(error.__cause__)
    return error.args[0] if isinstance(error, KafkaException) else error
