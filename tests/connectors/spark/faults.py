"""The real source, with a worker that dies once, after it has written its files."""

import os
from pathlib import Path

from lakehouse.connectors.spark.options import Registration
from lakehouse.connectors.spark.source import _Source


def faulty_source(after_write):
    def dying(writer):
        def write(batches):
            message = type(writer).write(writer, batches)
            try:
                Path(after_write).touch(exist_ok=False)
            except FileExistsError:
                return message
            os._exit(1)

        writer.write = write
        return writer

    class Faulty(_Source):
        registration = Registration("UTC", None, False)

        def writer(self, schema, overwrite):
            return dying(super().writer(schema, overwrite))

        def streamWriter(self, schema, overwrite):
            return dying(super().streamWriter(schema, overwrite))

    return Faulty
