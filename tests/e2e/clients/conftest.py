"""One clinic for each file of tests, on the bundled engine and on an upstream that has no keys."""

import pytest
from harness.scene import Scene

SCHEMA = """
CREATE TABLE patient (
  id serial PRIMARY KEY, name varchar(40) NOT NULL, phone text UNIQUE, card text, fee numeric(8,2),
  label text);
CREATE TABLE visit (id serial PRIMARY KEY, patient_id int REFERENCES patient, reason text);
CREATE TABLE ward (id int PRIMARY KEY, name text);
CREATE VIEW contact AS SELECT id, phone, card FROM patient;
INSERT INTO patient (name, phone, card, fee, label) VALUES
  ('Ann', '555-0101', '1111222233334444', 10.50, 'public'),
  ('Bob', '555-0102', '5555666677778888', 20.00, 'public'),
  ('Cyd', '555-0103', '9999000011112222', 30.25, 'secret::staff');
INSERT INTO visit (patient_id, reason) VALUES (1, 'cough'), (1, 'fever'), (3, 'rash');
INSERT INTO ward VALUES (1, 'east');
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;
GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC"""
POLICY = """
version: 1
labels: {levels: [public, secret], catalogs: [north], groups: {board: [staff]}}
users:
  doctor: {clearance: "secret:north:board", roles: [medics]}
  nurse: {clearance: "secret:north:staff", roles: [medics]}
  clerk: {clearance: public}
tables:
  public.patient:
    rows: {label_column: label}
    columns:
      phone: {encrypt: deterministic}
      card: {mask: {with: {keep_last: 4}, except: [medics]}}
      fee: {label: secret, when_hidden: nullify, encrypt: randomized}
"""


@pytest.fixture(scope="module", params=["server", "upstream_server"], ids=["trusted", "untrusted"])
def either_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def clinic(either_server):
    either_server.sql("data_admin", "CREATE DATABASE clinic")
    return Scene(either_server, "clinic").load(SCHEMA, POLICY)


@pytest.fixture(scope="module")
def plain_clinic(upstream):
    """The URL of the same tables on PostgreSQL alone."""
    with upstream.connect() as connection:
        connection.execute("CREATE DATABASE plain_clinic")
    with upstream.connect("plain_clinic") as connection:
        connection.execute(SCHEMA)
    return upstream.url("plain_clinic")
