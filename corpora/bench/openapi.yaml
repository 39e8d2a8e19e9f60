openapi: 3.0.3
info: { title: Quotes, version: "1" }
paths:
  /quotes:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [customer, currency, items]
              properties:
                customer: { type: string, minLength: 1, maxLength: 64 }
                currency: { type: string, enum: [EUR, GBP, USD] }
                express: { type: boolean }
                items:
                  type: array
                  minItems: 1
                  maxItems: 100
                  items:
                    type: object
                    required: [sku, quantity, price]
                    properties:
                      sku: { type: string, pattern: "^[A-Z]+-[0-9]+$" }
                      quantity: { type: integer, minimum: 1, maximum: 1000 }
                      price: { type: integer, minimum: 0, maximum: 10000000 }
      responses:
        "200": { description: The quote }
        "400": { description: What is wrong with the order }
