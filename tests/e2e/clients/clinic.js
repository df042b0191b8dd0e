// Prints what node-postgres's usual calls give, a line for each. It commits nothing.
const { Pool } = require("pg");
const Cursor = require("pg-cursor");

function print(title, rows) {
  console.log(`${title}: ${rows.flatMap(Object.values).map(String).join(" ")}`);
}

async function read(client) {
  const search = { name: "search", text: "SELECT name, card, fee FROM patient WHERE phone = $1" };
  await client.query({ ...search, values: ["555-0102"] });
  print("search", (await client.query({ ...search, values: ["555-0101"] })).rows);

  const cursor = client.query(new Cursor("SELECT phone FROM contact WHERE id > $1 ORDER BY id", [0]));
  const rows = [];
  for (let next; (next = await cursor.read(1)).length > 0; ) rows.push(...next);
  await cursor.close();
  print("cursor", rows);
}

async function write(client) {
  const insert =
    "INSERT INTO patient (name, phone, card) VALUES ('Dee', $1, $2), ('Dee', $3, $4) RETURNING phone, card";
  print("inserted", (await client.query(insert, ["555-0200", "12345670", "555-0201", "12345671"])).rows);

  const { card } = (await client.query("SELECT * FROM patient WHERE id = 2")).rows[0];
  await client.query("UPDATE patient SET phone = $1, card = $2 WHERE id = 2", ["555-0300", card]);
  await client.query("SAVEPOINT before");
  try {
    print("charged", [[(await client.query("UPDATE patient SET fee = $1 WHERE id = 2", [7.5])).rowCount]]);
  } catch (refusal) {
    print("charged", [[refusal.code]]);
    await client.query("ROLLBACK TO before");
  }
  print("updated", (await client.query("SELECT phone, card, fee FROM patient WHERE id = 2")).rows);
}

async function main() {
  const pool = new Pool();
  const client = await pool.connect();
  await client.query("BEGIN");
  await read(client);
  await write(client);
  await client.query("ROLLBACK");
  client.release();
  await pool.end();
}

main();
