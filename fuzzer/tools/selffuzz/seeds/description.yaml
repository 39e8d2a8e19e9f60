openapi: 3.1.0
info: {title: t, version: "1"}
servers: [{url: "/{v}", variables: {v: {default: v1}}}]
security: [{key: []}]
paths:
  /books/{id}:
    parameters:
      - {name: id, in: path, required: true, style: matrix, explode: true, schema: {type: integer, minimum: 1, exclusiveMaximum: 90, multipleOf: 3}}
    put:
      parameters:
        - {name: f, in: query, style: deepObject, schema: {$ref: "#/components/schemas/Book"}}
        - {name: c, in: cookie, schema: {type: string, format: date-time}}
      requestBody:
        content:
          application/json: &book {schema: {$ref: "#/components/schemas/Book"}}
          multipart/form-data: {<<: *book}
      responses: {2XX: {description: d, content: {application/json: *book}}}
  /books:
    post:
      requestBody: {content: {application/xml: *book}}
      responses: {"201": {description: d, content: {"*/*": *book}}}
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
  schemas:
    Book:
      required: [isbn, tags]
      additionalProperties: false
      properties:
        isbn: {type: string, pattern: "^[0-9]{3}-(a|b)+\\w$", minLength: 2, maxLength: 20}
        price: {type: [number, "null"], minimum: 0.5, maximum: 1e3, multipleOf: 0.25}
        tags: {type: array, minItems: 2, maxItems: 4, uniqueItems: true, items: {enum: [a, b, 3]}}
        next: {oneOf: [{$ref: "#/components/schemas/Book"}, {allOf: [{const: 1}, {format: int32}]}]}
#answer {"isbn": "123-ab", "price": 2.5, "tags": ["a", 3], "next": 1}
