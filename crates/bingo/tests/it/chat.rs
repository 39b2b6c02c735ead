//! `bingo chat`: one suite, which each platform runs on its own [`world::World`].

/// `suite!(world)` makes a test of each scenario. `suite!(world, ignore = "reason")` marks them all.
macro_rules! suite {
    ($world:path $(, $(ignore =)? $reason:literal)? $(,)?) => {
        suite!(@each $world, [$(ignore = $reason)?],
            delivery::a_conversation_streams_asks_and_goes_on_after_a_kill
            delivery::chat_replay
            delivery::chat_length
            delivery::chat_markup
            delivery::chat_rate
            people::chat_busy
            people::a_group_is_answered_when_it_asks_and_a_stranger_never
            people::an_image_reaches_the_model_across_a_dropped_connection
            setup::a_bad_token_is_explained_and_another_channel_goes_on
        );
    };
    (@each $world:path, $marks:tt, $($module:ident::$scenario:ident)*) => {
        $(suite!(@one $world, $marks, $module::$scenario);)*
    };
    (@one $world:path, [$($mark:meta)?], $module:ident::$scenario:ident) => {
        #[test]
        $(#[$mark])?
        fn $scenario() {
            crate::chat::$module::$scenario(&$world());
        }
    };
}

pub(crate) mod bot;
mod commands;
mod delivery;
mod feishu;
mod matrix;
mod people;
mod server;
mod sessions;
mod setup;
mod slack;
pub(crate) mod telegram;
pub(crate) mod world;
