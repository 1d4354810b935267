openapi: 3.0.3
info: {title: Pets, version: 1.10}
servers:
  - url: https://{region}.pets.invalid/v1
    variables: {region: {default: eu}}
x-paging: &paging
  in: query
  schema: {type: integer, minimum: 0, exclusiveMinimum: true}
paths:
  /pets:
    get:
      operationId: pets/list
      summary: List pets, 宠物
      parameters:
        - {<<: *paging, name: limit}
        - name: country
          in: query
          schema: {type: string, enum: [no, on, 2030-01-31, 010, 12:30, 1.10]}
      responses:
        200: {description: fine}
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/200"}
components:
  securitySchemes:
    login: {type: http, scheme: bearer}
  schemas:
    Named:
      required: [id, name]
    200:
      allOf:
        - $ref: "#/components/schemas/Named"
        - properties:
            id: {type: integer, readOnly: true}
            name: {type: string, nullable: true}
            no: {type: object, properties: {}}
            mother: {$ref: "#/components/schemas/200"}
