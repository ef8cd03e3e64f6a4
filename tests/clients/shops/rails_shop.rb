# A Rails site that runs the file in RECIPE as an initializer. DELIVER names how it sends.
require "logger"
require "rails"
%w[active_record active_job action_controller action_mailer].each { |part| require "#{part}/railtie" }
ENV["DATABASE_URL"] = "sqlite3:shop.db"

class Shop < Rails::Application
  config.root = Dir.pwd
  config.eager_load = false
  config.cache_classes = true
  config.logger = Logger.new($stdout)
  config.secret_key_base = "a key for tests"
  config.action_mailer.smtp_settings = {
    address: "127.0.0.1", port: ENV["SMTP_PORT"], user_name: "acuse", password: ENV["ACUSE_KEY"], authentication: :plain
  }
  initializer("acuse") { load ENV["RECIPE"] }
end
Shop.initialize!
ActiveRecord::Schema.define { create_table(:users) { |t| t.string :email } }

class User < ActiveRecord::Base; end

class ShopMailer < ActionMailer::Base
  def note(to, subject) = mail(from: "shop@acuse.example.com", to:, subject:, body: "Hello")
end

class ShopController < ActionController::API
  def signup
    user = User.new(email: params[:email])
    User.transaction do
      user.save!
      ShopMailer.note("Ana <#{user.email}>", "Welcome").public_send(ENV["DELIVER"])
      raise "The signup failed" if params[:then] == "raise"
      raise ActiveRecord::Rollback if params[:then] == "roll back"
    end
    render plain: user.id.to_s
  end

  def remind
    ShopMailer.note(Rack::Utils.parse_query(request.raw_post)["email"], "Reminder").public_send(ENV["DELIVER"])
  end
end

Shop.routes.draw { %w[signup remind].each { |action| post action, to: "shop##{action}" } }
Rack::Handler::WEBrick.run(Shop, Host: "127.0.0.1", Port: ENV["PORT"])
