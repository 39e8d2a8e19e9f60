-- Amounts are in cents.
CREATE TABLE prices (sku VARCHAR PRIMARY KEY, price INT NOT NULL);
INSERT INTO prices VALUES ('TEA-100', 450), ('TEA-200', 620), ('POT-300', 3900), ('CUP-400', 800), ('URN-500', 289000);

CREATE TABLE orders (
  id BIGINT PRIMARY KEY,
  customer VARCHAR NOT NULL,
  reference VARCHAR(64) NOT NULL,
  note VARCHAR(200) NOT NULL,
  units INT NOT NULL,
  subtotal BIGINT NOT NULL,
  total BIGINT NOT NULL,
  granted BIGINT NOT NULL DEFAULT 0,
  state VARCHAR NOT NULL DEFAULT 'open',
  payment_key VARCHAR,
  payment VARCHAR,
  receipt VARBINARY,
  UNIQUE (customer, reference)
);
CREATE INDEX latest ON orders (customer, id DESC);
