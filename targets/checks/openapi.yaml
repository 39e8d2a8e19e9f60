openapi: 3.0.3
info: {title: Checks, version: "1"}
paths:
  /vouchers:
    get:
      parameters: [{name: code, in: query, required: true, schema: {type: string}}]
      responses: {"200": {description: The voucher is valid.}}
  /reports:
    get:
      parameters: [{name: day, in: query, required: true, schema: {type: string}}]
      responses: {"200": {description: The report of that day.}}
  /members:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [nick, born, pin, plan]
              properties: {nick: {type: string}, born: {type: integer}, pin: {type: string}, plan: {type: string}}
      responses: {"201": {description: The member was added.}}
  /boxes:
    get:
      parameters:
        - {name: side, in: query, required: true, schema: {type: integer}}
        - {name: lid, in: query, required: true, schema: {type: integer}}
      responses: {"200": {description: The box is in stock.}}
  /places:
    get:
      parameters:
        - {name: north, in: query, required: true, schema: {type: number}}
        - {name: east, in: query, required: true, schema: {type: number}}
      responses: {"200": {description: The place is served.}}
  /packets:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [command, channel, sum]
              properties: {command: {type: string}, channel: {type: integer}, sum: {type: integer}}
      responses: {"201": {description: The packet was taken.}}
  /items:
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [label, grade, grams, shelf]
              properties: {label: {type: string}, grade: {type: string}, grams: {type: integer}, shelf: {type: integer}}
      responses: {"201": {description: The item was stored.}}
  /showcase:
    get:
      responses: {"200": {description: The rare items.}}
