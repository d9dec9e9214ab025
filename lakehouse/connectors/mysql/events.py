"""The binlog as a stream of raw events, over a PyMySQL connection.

The mysql-replication package is not used because it changes values (negative times with a
fraction, YEAR 0, labels that are not UTF-8), passes over compressed events in silence, and
fails on the statements of MariaDB 11.7. Like it, this sends the dump command through PyMySQL's
packet methods.
"""

from __future__ import annotations

import secrets
import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum

import pyarrow as pa

from lakehouse.connectors.mysql.server import Address, Position, Server
from lakehouse.errors import CorruptionError
from lakehouse.extras import needs_extra

with needs_extra("mysql"):
    from pymysql import OperationalError
    from pymysql.constants import COMMAND, CR
    from pymysql.protocol import MysqlPacket


class Kind(IntEnum):
    QUERY = 2
    ROTATE = 4
    FORMAT = 15
    XID = 16
    LOAD_QUERY = 18
    TABLE_MAP = 19
    INCIDENT = 26
    HEARTBEAT = 27
    XA_PREPARE = 38
    PARTIAL_UPDATE = 39
    PAYLOAD = 40
    MARIADB_GTID = 162
    COMPRESSED_QUERY = 165


# Kind, flags, where the event ends (0 if it does not say), and its body.
Event = tuple[int, int, int, bytes]

_HEARTBEAT_SECONDS = 0.1
_SILENCE_SECONDS = 60
_HEADER = struct.Struct("<IBIIIH")
_CRC32 = 1


def reader(data: bytes) -> MysqlPacket:
    """A cursor that reads the protocol's integers and strings."""
    return MysqlPacket(data, "utf8")


def inflate(data: bytes) -> bytes:
    """Undo MariaDB's compression: a flag byte, the plain length, then a zlib stream."""
    headerless = data[0] & 8
    return zlib.decompress(data[1 + (data[0] & 7) :], -15 if headerless else 15)


def read_events(address: Address, start: Position) -> Iterator[Event]:
    """Yield events from `start` for ever, with heartbeats while there are none."""
    with Server(address, _SILENCE_SECONDS) as server:
        checksummed = server.variables["binlog_checksum"] != "NONE"
        for packet in _dump(server, start):
            _, kind, _, _, end, flags = _HEADER.unpack_from(packet)
            if kind == Kind.FORMAT:
                # Each file says for itself, and this event always has room for a checksum.
                checksummed = packet[-5] == _CRC32
            elif checksummed:
                packet, checksum = packet[:-4], packet[-4:]
                if zlib.crc32(packet) != int.from_bytes(checksum, "little"):
                    raise CorruptionError(f"a binlog event from {address} fails its checksum")
            if kind == Kind.PAYLOAD:
                yield from _unpack(packet[_HEADER.size :], end)
            else:
                yield kind, flags, end, packet[_HEADER.size :]


def log_identity(address: Address, file: str) -> str:
    """What tells a binlog file from one of the same name on another server, or after a reset."""
    with Server(address, _SILENCE_SECONDS) as server:
        headers = map(_HEADER.unpack_from, _dump(server, Position.of(file, 4)))
        created, _, server_id, *_ = next(h for h in headers if h[1] == Kind.FORMAT)
    return f"{server_id}-{created}"


def _dump(server: Server, start: Position) -> Iterator[bytes]:
    period = int(_HEARTBEAT_SECONDS * 1e9)
    checksum = f"'{server.variables['binlog_checksum']}'"
    server.query(
        f"SET @master_binlog_checksum = {checksum}, @source_binlog_checksum = {checksum},"
        f" @master_heartbeat_period = {period}, @source_heartbeat_period = {period},"
        " @mariadb_slave_capability = 4"
    )
    # The server disconnects any other replica that has the same id.
    replica_id = 1 << 31 | secrets.randbits(31)
    request = struct.pack("<IHI", start.offset, 0, replica_id) + start.file.encode()
    server.connection._execute_command(COMMAND.COM_BINLOG_DUMP, request)
    while (packet := server.connection._read_packet().get_all_data())[0] == 0:
        yield packet[1:]
    raise OperationalError(CR.CR_SERVER_LOST, "the server ended the binlog stream")


def _unpack(body: bytes, end: int) -> Iterator[Event]:
    """The events of a transaction that MySQL compressed. The last one takes its position."""
    cursor = reader(body)
    fields = {}
    while key := cursor.read_length_encoded_integer():
        fields[key] = reader(cursor.read_length_coded_string()).read_length_encoded_integer()
    data = cursor.read_all()
    if fields[2] == 0:  # the codec: zstd, or else none
        data = pa.input_stream(pa.py_buffer(data), compression="zstd").read()
    at = 0
    while at < len(data):
        _, kind, _, size, _, flags = _HEADER.unpack_from(data, at)
        at += size
        yield kind, flags, end if at == len(data) else 0, data[at - size + _HEADER.size : at]
