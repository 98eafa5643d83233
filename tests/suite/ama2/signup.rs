//! The two ways to a token, step by step.

use clawpost::channels::ama2::signup::{self, Poll};
use clawpost::config::{Env, Source};
use clawpost::net::{Dialler, HttpClient, NetSettings, Url};
use fakes::ama2::AGENT_ID;

use super::*;

fn client(backend: &Backend) -> (HttpClient, Url) {
    let net = NetSettings::read(&mut Source::new(json!({}), Env::default(), ".".into()).root()).unwrap();
    (HttpClient::new(&Dialler::new(net)), Url::parse(&backend.url()).unwrap())
}

#[test]
fn a_sign_up_gives_its_token_until_it_is_acknowledged() {
    let backend = Backend::start(Config::default());
    let (http, base) = client(&backend);
    let grant = signup::start_signup(&http, &base, "Juno").unwrap();
    let poll = || signup::poll_signup(&http, &base, &grant).unwrap();
    assert_eq!(poll(), Poll::Pending(grant.poll_interval));
    let token = backend.approve(&grant.user_code);
    backend.skip(grant.poll_interval);
    let Poll::Approved(given) = poll() else { panic!("not approved") };
    assert_eq!(given.expose(), token);
    assert_eq!(signup::who_am_i(&http, &base, &given, None).unwrap().actor_id, AGENT_ID);
    signup::acknowledge_signup(&http, &base, &grant).unwrap();
    backend.skip(grant.poll_interval);
    assert_eq!(poll(), Poll::Delivered);
    assert_eq!(backend.violations(), [""; 0]);
}

#[test]
fn a_login_mints_a_token_for_an_existing_agent() {
    let backend = Backend::start(Config::default());
    let (http, base) = client(&backend);
    let grant = signup::start_login(&http, &base).unwrap();
    backend.approve(&grant.user_code);
    let Poll::Approved(setup) = signup::poll_login(&http, &base, &grant).unwrap() else {
        panic!("not approved")
    };
    let agents = signup::list_agents(&http, &base, &setup).unwrap();
    let token = signup::mint(&http, &base, &setup, &agents[0]).unwrap();
    assert_eq!(signup::who_am_i(&http, &base, &token, None).unwrap().slug.as_deref(), Some("juno"));
    assert_eq!(backend.violations(), [""; 0]);
}
