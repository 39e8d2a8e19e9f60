//! A service on actix-web that uses PostgreSQL through sqlx.

use actix_web::{App, HttpResponse, HttpServer, web};
use sqlx::PgPool;

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = PgPool::connect(&format!("postgres://postgres@{}", std::env::var("DATABASE")?)).await?;
    sqlx::query("CREATE TABLE item (id INT, name TEXT, price FLOAT, code UUID)").execute(&pool).await?;
    let server = HttpServer::new(move || {
        App::new()
            .app_data(web::Data::new(pool.clone()))
            .route("/items", web::post().to(add_item))
            .route("/blocking", web::get().to(async || web::block(blocking_work).await))
            .route("/fail", web::get().to(fail))
    });
    let server = server.workers(2).bind("127.0.0.1:0")?;
    println!("listening on {}", server.addrs()[0]);
    Ok(server.run().await?)
}

async fn add_item(pool: web::Data<PgPool>, name: String) -> String {
    let insert = sqlx::query("INSERT INTO item VALUES ($1, $2, $3, '00112233-4455-6677-8899-aabbccddeeff')");
    insert.bind(1).bind(name).bind(2.5).execute(&**pool).await.unwrap();
    sqlx::query("SELECT 1 / (id - 1) FROM item").fetch_all(&**pool).await.unwrap_err();
    sqlx::query("SELECT * FROM item WHERE id = $1").bind(1).fetch_one(&**pool).await.unwrap();
    "added".into()
}

fn blocking_work() -> &'static str {
    std::hint::black_box("done")
}

async fn fail() -> HttpResponse {
    HttpResponse::ServiceUnavailable().finish()
}
