"""Mirror a MySQL or MariaDB table, change it, and catch up.

    python examples/mysql_sync.py mysql://USER@HOST/SCRATCH_DATABASE WAREHOUSE

It creates the table `example_orders` in that database. docs/mysql.md lists the server's settings.
"""

import sys

import lakehouse as lh
from lakehouse.connectors.mysql.server import Address, Server
from lakehouse.connectors.mysql.sync import sync_mysql

url, warehouse = sys.argv[1:]
catalog = lh.Catalog(warehouse)
address = Address.parse(url)

with Server(address) as source:
    source.connection.select_db(address.database)
    source.query("CREATE TABLE example_orders (id INT PRIMARY KEY, status VARCHAR(20))")
    source.query("INSERT INTO example_orders VALUES (1, 'new'), (2, 'new')")

    # The first run creates the table and copies it.
    sync_mysql(url, catalog, ["example_orders"], once=True)

    source.query("UPDATE example_orders SET status = 'shipped' WHERE id = 1")
    source.query("DELETE FROM example_orders WHERE id = 2")
    source.query("ALTER TABLE example_orders ADD currency CHAR(3) DEFAULT 'EUR'")
    source.query("INSERT INTO example_orders VALUES (3, 'new', 'USD')")

# Later runs read the binlog from the position in the table. Without `once`, this never returns.
sync_mysql(url, catalog, ["example_orders"], once=True)
print(catalog.table("example_orders").scan().sort("id").collect().rows())
